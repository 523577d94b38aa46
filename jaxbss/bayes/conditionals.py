"""Exact draws of the states, the sources, the mixing and the parameters, each given the rest."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxbss.bayes.draw import Data, Draw
from jaxbss.bayes.prior import Parameters
from jaxbss.bayes.sensing import MOST_JOINT, joint_states, pick
from jaxbss.dsp import small
from jaxbss.dsp.batching import tight_scan

_FAINTEST = -40  # a log-likelihood ratio, below which products would leave float32


def draw_states(
    key: Array, data: Data, draw: Draw, most_joint: int = MOST_JOINT
) -> tuple[Draw, Array]:
    """The states with the sources integrated out: all together, or one source's chain at a time.

    Also gives the log-likelihood of the mixing, with those states summed out that were drawn last.
    """
    transitions = draw.parameters.transitions
    count, size, _ = transitions.shape
    if size**count <= most_joint:
        table = joint_states(count, size)
        joint = transitions[np.arange(count), table[:, None], table].prod(-1)
        logs = data.kept * draw.sensing(jnp.asarray(table[..., None])).log_density(data.x)
        chain, total = _markov_chain(key, logs, joint)
        return draw._replace(states=jnp.asarray(table.T)[:, chain]), total

    def redraw(states: Array, source: Array) -> tuple[Array, Array]:
        own = (jnp.arange(count) == source)[:, None]
        others = jnp.where(own, jnp.arange(size)[:, None, None], states)
        logs = data.kept * draw.sensing(others).log_density(data.x)
        chain, total = _markov_chain(jax.random.fold_in(key, source), logs, transitions[source])
        return jnp.where(own, chain, states), total

    states, totals = jax.lax.scan(redraw, draw.states, jnp.arange(count))
    each = jnp.arange(count - 1)[:, None]
    held = jnp.log(transitions[each, states[:-1, :-1], states[:-1, 1:]]).sum()
    return draw._replace(states=states), totals[-1] + held


def _markov_chain(key: Array, logs: Array, transitions: Array) -> tuple[Array, Array]:
    """Filter forwards and sample backwards, from `(states, samples)` log-likelihoods."""

    def forward(expected: Array, likelihood: Array) -> tuple[Array, Array]:
        belief = expected * likelihood
        return (belief[:, None] * transitions).sum(0) / belief.sum(), belief

    def backward(following: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        state = pick(now[0] * following, now[1])
        return transitions[:, state], state

    even, peaks = jnp.ones_like(transitions[0]) / len(logs), logs.max(0)
    _, beliefs = tight_scan(forward, even, jnp.exp(jnp.maximum(logs - peaks, _FAINTEST)).T)
    totals, uniforms = beliefs.sum(1, keepdims=True), jax.random.uniform(key, peaks.shape)
    _, chain = tight_scan(backward, even, (beliefs / totals, uniforms), reverse=True)
    return chain, jnp.log(totals).sum() + peaks.sum()


def draw_sources(key: Array, data: Data, draw: Draw) -> tuple[Draw, Array]:
    """The sources, and also their conditional mean."""
    sensing, count = draw.sensing(), len(draw.sources)
    normal = jax.random.normal(key, (count + len(data.x), len(data.kept)))
    guess = sensing.means + jnp.sqrt(sensing.variances) * normal[:count]
    noise = small.matvec(jnp.linalg.cholesky(draw.parameters.noise)[..., None], normal[count:])
    sources = jnp.where(data.kept > 0, sensing.estimate(data.x + noise, guess), guess)
    return draw._replace(sources=sources), sensing.estimate(data.x)


def draw_mixing(key: Array, data: Data, draw: Draw) -> Draw:
    """The simulation smoother of Durbin and Koopman, Biometrika, 2002.

    The prior is the same along any axes, so along those of the noise each row is filtered alone.
    """
    levels, axes = jnp.linalg.eigh(draw.parameters.noise)
    (channels, count, samples), drift = draw.mixing.shape, draw.parameters.drift
    spreads, sources = 1 / draw.stiffness(data.prior), draw.sources * data.kept
    normal = jax.random.normal(key, (samples, channels, count + 1))
    unit = jnp.eye(count, dtype=sources.dtype)
    turned = (
        small.matvec(axes.T[..., None], data.x * data.kept).T - jnp.sqrt(levels) * normal[..., -1]
    )
    jumps = jnp.sqrt(spreads)[:, None, None] * normal[..., :-1]

    # `mean` is the simulated path plus the filter's estimate of what separates it from the data's.
    def forward(
        state: tuple[Array, Array], now: tuple[Array, ...]
    ) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        (mean, covariance), (source, sample, jump) = state, now
        mean, shared = mean + jump, (covariance * source).sum(-1)
        variance = (shared * source).sum(-1) + levels
        surprise, gain = (sample - (mean * source).sum(-1)) / variance, shared / variance[:, None]
        covariance += drift * unit - shared[:, :, None] * shared[:, None] / variance[:, None, None]
        return (mean + surprise[:, None] * shared, covariance), (surprise, gain)

    def backward(pull: Array, now: tuple[Array, ...]) -> tuple[Array, Array]:
        source, surprise, gain = now
        pull += (surprise - (pull * gain).sum(-1))[:, None] * source
        return pull, pull

    zeros = jnp.zeros_like(jumps[0])
    start = zeros, spreads[0] * jnp.broadcast_to(unit, (channels, count, count))
    _, (surprises, gains) = tight_scan(forward, start, (sources.T, turned, jumps))
    _, pulls = tight_scan(backward, zeros, (sources.T, surprises, gains), reverse=True)
    _, path = tight_scan(
        lambda total, jump: (total + jump,) * 2, zeros, jumps + spreads[:, None, None] * pulls
    )
    return draw._replace(mixing=small.matmul(axes[..., None], path.transpose(1, 2, 0)))


def draw_parameters(key: Array, data: Data, draw: Draw) -> Draw:
    """The conjugate updates. Known parameters stay as they are."""
    prior, (channels, count, samples) = data.prior, draw.mixing.shape
    members = (draw.states[:, None] == jnp.arange(prior.size)[:, None]).astype(draw.sources.dtype)
    visits, moves = members.sum(-1), members[..., :-1] @ members[..., 1:].mT
    freedom = channels - 1 + prior.noise_freedom + data.kept.sum()
    shapes, unflatten = ravel_pytree(
        (
            prior.variance_shape + visits / 2,
            prior.concentration + moves,
            (freedom - jnp.arange(channels)) / 2,
            jnp.asarray(prior.drift_shape + channels * count * (samples - 1) / 2, visits.dtype),
        )
    )
    # One call of each generator, since each is slow to compile.
    gamma_key, normal_key = jax.random.split(key)
    for_variances, rows, for_noise, for_drift = unflatten(jax.random.gamma(gamma_key, shapes))
    normal = jax.random.normal(normal_key, (visits.size + channels**2,))

    variances, sources = draw.parameters.variances, draw.sources[:, None]
    precision = 1 / prior.mean_variance + visits / variances
    means = (members * sources).sum(-1) / (variances * precision)
    means += normal[: visits.size].reshape(visits.shape) * jax.lax.rsqrt(precision)
    means = prior.holding(draw.parameters._replace(means=means)).means
    scatter = (members * (sources - means[..., None]) ** 2).sum(-1)

    # Bartlett's factor of a Wishart draw, whose inverse is the covariance.
    lower = jnp.tril(normal[visits.size :].reshape(channels, channels), -1) + jnp.diag(
        jnp.sqrt(2 * for_noise)
    )
    errors = (data.x - small.matvec(draw.mixing, draw.sources)) * data.kept
    root = jnp.linalg.cholesky(prior.noise_scale * jnp.eye(channels) + errors @ errors.T)
    factor = jax.scipy.linalg.solve_triangular(lower, root.T, lower=True)
    parameters = Parameters(
        means=means,
        variances=(prior.variance_scale + scatter / 2) / for_variances,
        transitions=rows / rows.sum(-1, keepdims=True),
        noise=factor.T @ factor,
        drift=(prior.drift_scale + (jnp.diff(draw.mixing) ** 2).sum() / 2) / for_drift,
    )
    return draw._replace(parameters=prior.holding(parameters))
