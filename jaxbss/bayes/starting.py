"""Passes of the particle filter over a whole record: to choose its settings, and to start well."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.bayes.draw import Data
from jaxbss.bayes.particles import Estimate, ParticleFilter, State
from jaxbss.bayes.prior import FAMILIES, Parameters
from jaxbss.dsp.batching import in_turn
from jaxbss.pytree import is_traced

_NOISES = (1e-4, 6e-4, 3e-3, 1.5e-2, 8e-2)
_DRIFTS = (3e-6, 1.2e-5, 5e-5, 2e-4, 8e-4, 3e-3)
_USUAL_NOISE, _USUAL_DRIFT = 1e-2, 2e-4
EXCERPT = 2000


class Pass(NamedTuple):
    """The filter's estimates in the order of time, with time last, and what it ended with."""

    estimates: Estimate
    log_evidence: Array
    mixing: Array  # at the end of the pass
    learned: Parameters  # by the best particle, whose sources are in the order of `mixing`


@jax.jit
def run(
    tracker: ParticleFilter,
    key: Array,
    data: Data,
    start: Parameters,
    mixing: Array,
    samples: Array,
    backwards: Array,
) -> Pass:
    """Filter the first `samples`, from a guess of the `mixing` unless that is zero."""
    doubt = jnp.where(mixing.any(), 0.01, data.prior.first_variance / 2)
    state, lag = tracker.init(key, start, mixing, doubt), tracker.lag
    _, shapes = jax.eval_shape(tracker.advance, state, data.x[:, 0], data.kept[0])

    def time(step: Array) -> Array:
        """Which is past the end of the record for a step outside the pass, and so is dropped."""
        inside = (step >= 0) & (step < samples)
        return jnp.where(inside, jnp.where(backwards, samples - 1 - step, step), len(data.kept))

    def advance(step: Array, carry: tuple[State, Estimate]) -> tuple[State, Estimate]:
        now, delayed = time(step), time(step - lag)
        state, estimate = tracker.advance(
            carry[0], data.x[:, now], data.kept[now] * (step < samples)
        )
        places = Estimate(delayed, delayed, now, now, now)
        return state, jax.tree.map(
            lambda all, one, at: all.at[at].set(one, mode="drop"), carry[1], estimate, places
        )

    empty = jax.tree.map(lambda leaf: jnp.zeros((len(data.kept), *leaf.shape), leaf.dtype), shapes)
    state, estimates = jax.lax.fori_loop(0, samples + lag, advance, (state, empty))
    best = jnp.argmax(state.log_weights)
    learned = (
        value[..., jnp.minimum(best, value.shape[-1] - 1)]
        for value in state.particles.tallies.learned(tracker.prior, start)
    )
    return Pass(
        jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), estimates),
        estimates.log_evidence.sum(),
        state.particles.mean[..., best],
        Parameters._make([*learned, start.noise, start.drift]),
    )


def choose(
    tracker: ParticleFilter, key: Array, data: Data, family: str | None = None
) -> Parameters:
    """The family, the noise and the drift with the most evidence, one after another."""
    prior, channels = data.prior, len(data.x)
    samples, unknown = min(len(data.kept), EXCERPT), jnp.zeros((channels, prior.sources))

    def best(candidates: list[Parameters], stage: int) -> Parameters:
        if len(candidates) == 1:
            return candidates[0]
        keys = jax.random.split(jax.random.fold_in(key, stage), len(candidates))
        evidence = in_turn(
            lambda trial: (
                run(tracker, trial[0], data, trial[1], unknown, samples, False).log_evidence
            ),
            list(zip(keys, candidates, strict=True)),
            is_traced((key, data)),
        )
        return _most_likely(evidence, candidates)

    known = prior.means is not None and prior.variances is not None
    families = [family or "sparse"] if family or known else [*FAMILIES] * 2
    chosen = best([prior.start(channels, name, _USUAL_NOISE, _USUAL_DRIFT) for name in families], 0)
    if prior.sources > channels:  # the filter is then too rough for its evidence to tell
        return chosen
    if prior.noise is None:
        chosen = best(
            [chosen._replace(noise=level * np.eye(channels)).as_arrays() for level in _NOISES], 1
        )
    if prior.drift is None:
        chosen = best([chosen._replace(drift=level).as_arrays() for level in _DRIFTS], 2)
    return chosen


def there_and_back(
    tracker: ParticleFilter, key: Array, data: Data, start: Parameters, samples: int
) -> Pass:
    """A pass backwards from where one forwards ends, which has no time of settling."""
    keys, unknown = jax.random.split(key), jnp.zeros((len(data.x), data.prior.sources))
    there = run(tracker, keys[0], data, start, unknown, samples, False)
    return run(tracker, keys[1], data, there.learned, there.mixing, samples, True)


@jax.jit
def _most_likely(evidence: list[Array], candidates: list[Parameters]) -> Parameters:
    best = jnp.argmax(jnp.nan_to_num(jnp.stack(evidence), nan=-jnp.inf))
    return jax.tree.map(lambda *values: jnp.stack(values)[best], *candidates)
