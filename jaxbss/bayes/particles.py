"""The Rao-Blackwellised particle filter, in which each particle has a Kalman filter of the mixing.

Doucet, Godsill and Andrieu, "On sequential Monte Carlo sampling methods for Bayesian filtering",
Statistics and Computing, 2000. The move after resampling: Gilks and Berzuini, JRSS B, 2001.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.bayes.alignment import signed_matching, unit_columns
from jaxbss.bayes.learning import Tallies
from jaxbss.bayes.prior import Parameters, Prior
from jaxbss.bayes.sensing import MOST_JOINT, Sensing, joint_states, of_states, pick
from jaxbss.dsp import small
from jaxbss.dsp.sums import add
from jaxbss.memory import check_memory
from jaxbss.pytree import either, pytree
from jaxbss.settings import Setting
from jaxbss.signals import as_block

PARTICLES = Setting(int, "How many particles.", 2, 100_000)
LAG = Setting(int, "Samples by which sources are delayed, to be smoothed.", 0, 1000)
# For each source of each particle, with the copies that a step makes.
_BYTES_PER_LAG, _BYTES_PER_ENTRY = 32, 500


class Particles(NamedTuple):
    """Each particle's belief, along the last axis."""

    mean: Array  # (channels, sources, particles), of the next mixing matrix
    covariance: Array  # (sources, sources, particles), of each of its rows
    states: Array  # (sources, particles), or -1 before the first sample
    tallies: Tallies
    recent: Array  # (lag, 2, sources, particles): estimates of the sources, and whether on


class State(NamedTuple):
    """All that the filter carries from one sample to the next. Its size never grows."""

    key: Array
    particles: Particles
    log_weights: Array
    reference: Array  # (channels, sources): the last estimate, to which particles are aligned
    start: Parameters


class Estimate(NamedTuple):
    """What a sample gives. The first two are for the sample `lag` earlier."""

    sources: Array  # (sources,)
    activity: Array  # (sources,): the probability of not being in the first state
    mixing: Array  # (channels, sources)
    deviation: Array  # (channels, sources), of the mixing
    log_evidence: Array  # of this sample, given those before


class _Proposal(NamedTuple):
    """Each particle's alternatives for the sources' states."""

    states: Array  # (alternatives, sources, particles or 1)
    odds: Array  # (alternatives, particles)
    noise: Array  # (alternatives, particles): widened by the doubt about the mixing


class _Move(NamedTuple):
    states: Array
    sources: Array
    estimates: Array
    log_ratio: Array  # of the true density of the sample to the one that was proposed under


@pytree
class ParticleFilter:
    """Track a drifting mixing matrix, and separate each sample as it comes.

    The noise is taken to be the same in all channels. It and the drift are not learned: compare
    values of them by the evidence.

    Attributes:
        prior: Its known `means`, `variances` and `transitions` are held. The rest are learned,
            unless there are more sources than channels.
        particles: How many.
        lag: Samples by which `sources` and `activity` are delayed, to be smoothed.
    """

    prior: Prior
    particles: int = PARTICLES.field(500)
    lag: int = LAG.field(20)

    def init(self, key: Array, start: Parameters, mixing: Any = None, doubt: Any = None) -> State:
        """The state before any sample.

        Args:
            start: From `prior.start`.
            mixing: A guess of the first matrix, `(channels, sources)`.
            doubt: The variance of each of its entries. It is the prior's without a guess.
        """
        count, size = self.prior.sources, PARTICLES.check_static("particles", self.particles)
        lag = LAG.check_static("lag", self.lag)
        check_memory(
            size * count * (_BYTES_PER_LAG * lag + _BYTES_PER_ENTRY * (len(start.noise) + count)),
            "Use fewer particles, or a shorter lag.",
        )
        if doubt is None:
            doubt = self.prior.first_variance if mixing is None else 0.01
        guess = jnp.zeros((len(start.noise), count)) + (
            0 if mixing is None else jnp.asarray(mixing)
        )
        one = Particles(
            guess,
            doubt * jnp.eye(count),
            jnp.full(count, -1, int),
            Tallies.none(count, self.prior.size),
            jnp.zeros((lag, 2, count)),
        )
        particles = jax.tree.map(lambda leaf: jnp.repeat(leaf[..., None], size, -1), one)
        return State(key, particles, jnp.full(size, -jnp.log(size), float), guess, start)

    def step(self, state: State, block: Any) -> tuple[State, Estimate]:
        """Take in `(samples, channels)`. Each field of the estimate gains a first axis of samples.

        The result does not depend on how a stream is cut into blocks.
        """
        block = as_block(block, len(state.reference))
        checked = dataclasses.replace(self, prior=self.prior.checked(block.shape[1]))
        return _scan(checked, state, jnp.asarray(block, float))

    @jax.default_matmul_precision("highest")
    def advance(self, state: State, sample: Array, kept: Array) -> tuple[State, Estimate]:
        """Take in one sample `(channels,)`, which teaches nothing unless `kept` is 1."""
        key, uniform_key, normal_key, trial_key = jax.random.split(state.key, 4)
        particles, x = state.particles, sample[:, None]
        uniforms = jax.random.uniform(uniform_key, (4, self.particles))
        normals = jax.random.normal(normal_key, (2, self.prior.sources + len(x), self.particles))
        noise = jnp.trace(state.start.noise) / len(x)
        *moments, odds = particles.tallies.beliefs(self.prior, state.start, particles.states)

        proposal, log_total = _propose(trial_key, particles, moments, odds, noise, x)
        move = _draw(particles, moments, proposal, noise, x, uniforms[0], normals[0])
        log_weights = state.log_weights + kept * (log_total + move.log_ratio)
        log_evidence = jax.nn.logsumexp(log_weights)
        log_weights -= log_evidence
        weights = jnp.exp(log_weights)

        def resample(operands: tuple[Any, ...]) -> tuple[Any, ...]:
            index = _systematic(weights, uniforms[1, 0])
            particles, moments, proposal, move = jax.tree.map(
                lambda leaf: (
                    leaf
                    if leaf.shape[-1] == 1
                    else leaf.at[..., index].get(mode="promise_in_bounds")
                ),
                operands[:4],
            )
            # Copies of one particle part again, by a Metropolis step on the newest sample.
            other = _draw(particles, moments, proposal, noise, x, uniforms[2], normals[1])
            accepted = jnp.log(uniforms[3]) < other.log_ratio - move.log_ratio
            move = either(accepted, other, move)
            return particles, move, jnp.full_like(log_weights, -jnp.log(self.particles))

        particles, move, log_weights = jax.lax.cond(
            (weights**2).sum() * self.particles > 2,
            resample,
            lambda operands: (operands[0], operands[3], operands[4]),
            (particles, moments, proposal, move, log_weights),
        )
        particles, oldest = _update(particles, move, noise, state.start.drift, x, kept)
        estimate = _average(particles, oldest, jnp.exp(log_weights), state.reference)
        following = State(key, particles, log_weights, estimate[2], state.start)
        return following, Estimate(*estimate, log_evidence)


@jax.jit
def _scan(tracker: ParticleFilter, state: State, block: Array) -> tuple[State, Estimate]:
    return jax.lax.scan(
        lambda now, sample: tracker.advance(now, sample, jnp.ones(())), state, block
    )


def _propose(
    key: Array, particles: Particles, moments: list[Array], odds: Array, noise: Array, x: Array
) -> tuple[_Proposal, Array]:
    """The alternatives, and the log of their total density. Too many to list are sampled."""
    count, size, batch = odds.shape
    if size**count <= MOST_JOINT:
        states = jnp.asarray(joint_states(count, size)[..., None])
        logs = add(of_states(jnp.log(odds), states).swapaxes(0, 1))
    else:
        states = pick(odds.swapaxes(0, 1), jax.random.uniform(key, (MOST_JOINT, count, batch)))
        logs = -jnp.log(MOST_JOINT)
    means, variances = (of_states(table, states) for table in moments)
    doubts, unit = (
        jnp.stack([particles.covariance[j, j] for j in range(count)]),
        jnp.eye(len(x))[..., None],
    )

    # The doubt about the mixing acts as noise in proportion to the sources, so guess them.
    first = noise + _form(particles.covariance, means) + small.dot(doubts, variances)
    guess = Sensing.of(particles.mean, means, variances, first[:, None, None] * unit).estimate(x)
    widened = (
        noise
        + _form(particles.covariance, guess)
        + small.dot(doubts, jnp.minimum(variances, first[:, None]))
    )
    logs += Sensing.of(particles.mean, means, variances, widened[:, None, None] * unit).log_density(
        x
    )
    peak = logs.max(0)
    odds = jnp.exp(logs - peak)
    return _Proposal(states, odds, widened), peak + jnp.log(add(odds))


def _draw(
    particles: Particles,
    moments: list[Array],
    proposal: _Proposal,
    noise: Array,
    x: Array,
    uniform: Array,
    normal: Array,
) -> _Move:
    choice = pick(proposal.odds, uniform)
    states, widened = (
        add(jnp.where(choice == index, option, 0) for index, option in enumerate(options))
        for options in (proposal.states, proposal.noise)
    )
    means, variances = (of_states(table, states) for table in moments)
    sensing = Sensing.of(particles.mean, means, variances, widened * jnp.eye(len(x))[..., None])
    guess = means + jnp.sqrt(variances) * normal[: len(means)]
    sources = sensing.estimate(x + jnp.sqrt(widened) * normal[len(means) :], guess)
    error, exact = (
        x - small.matvec(particles.mean, sources),
        noise + _form(particles.covariance, sources),
    )
    log_ratio = len(x) * jnp.log(widened / exact) + small.dot(error, error) * (
        1 / widened - 1 / exact
    )
    return _Move(states, sources, sensing.estimate(x), log_ratio / 2)


def _form(covariance: Array, vectors: Array) -> Array:
    """The quadratic form, which rounding must not make negative."""
    return jnp.maximum(small.dot(vectors, small.matvec(covariance, vectors)), 0)


def _systematic(weights: Array, uniform: Array) -> Array:
    """The indices of systematic resampling, in linear time."""
    size, totals = len(weights), jnp.cumsum(weights)
    ends = jnp.floor(totals[:-1] / totals[-1] * size + uniform).astype(int)
    return jnp.cumsum(jnp.zeros(size, int).at[ends].add(1, mode="drop"))


def _update(
    particles: Particles, move: _Move, noise: Array, drift: Array, x: Array, kept: Array
) -> tuple[Particles, Array]:
    """The Kalman step, and the estimates that leave the window."""
    shared = small.matvec(particles.covariance, move.sources)
    share = kept / (noise + jnp.maximum(small.dot(shared, move.sources), 0))
    error = x - small.matvec(particles.mean, move.sources)
    recent = jnp.concatenate([particles.recent, jnp.stack([move.estimates, move.states > 0])[None]])
    updated = Particles(
        particles.mean + (share * error)[:, None] * shared,
        particles.covariance
        - shared[:, None] * shared * share
        + drift * jnp.eye(len(shared))[..., None],
        move.states,
        # With more sources than channels, a filter that learns their densities loses its way.
        particles.tallies.add(
            particles.states, move.states, move.sources, kept * (len(shared) <= len(x))
        ),
        recent[1:],
    )
    return updated, recent[0]


def _average(
    particles: Particles, oldest: Array, weights: Array, reference: Array
) -> tuple[Array, Array, Array, Array]:
    """The first four fields of an `Estimate`, with each particle aligned to `reference`."""
    reference = jnp.where(reference.any(), reference, particles.mean[..., jnp.argmax(weights)])
    similarity = small.matmul(
        unit_columns(particles.mean).swapaxes(0, 1), unit_columns(reference)[..., None]
    )
    signed = signed_matching(similarity)
    doubts = jnp.stack([particles.covariance[j, j] for j in range(len(signed))])
    aligned = small.matmul(jnp.concatenate([oldest[:1], particles.mean]), signed)
    unsigned = small.matmul(jnp.stack([oldest[1], doubts]), jnp.abs(signed))
    means, (activity, doubt) = (aligned * weights).sum(-1), (unsigned * weights).sum(-1)
    spread = ((aligned[1:] - means[1:, :, None]) ** 2 * weights).sum(-1)
    return means[0], activity, means[1:], jnp.sqrt(jnp.maximum(spread + doubt, 0))
