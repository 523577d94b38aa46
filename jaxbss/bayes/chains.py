"""Run several Gibbs chains, and pool them in one order of the sources."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.bayes import gibbs
from jaxbss.bayes.alignment import signed_matching, unit_columns
from jaxbss.bayes.draw import Data, Draw
from jaxbss.bayes.posterior import split_r_hat

# A chain whose mean log-likelihood is this many deviations below the best one's is stuck.
_STUCK = 1.0
_VOTE, _AGREEMENT = 2.0, 0.975  # in those deviations; a mean cosine
_JUDGED_TIMES = 20


class Chain(NamedTuple):
    """A run of sweeps, with each draw's columns at unit mean power. Time is the last axis."""

    last: Draw
    sources: Array  # (sources, samples), the posterior mean
    activity: Array  # (sources, samples)
    mixing: Array  # (draws, channels, sources, samples)
    log_likelihoods: Array  # (sweeps,)


@jax.jit(static_argnums=(3, 4))
def run_chain(key: Array, data: Data, start: Draw, draws: int, thinning: int) -> Chain:
    """Sweep `draws * thinning` times."""

    def sweep(
        carry: tuple[Draw, Array, Array, Array], key: Array
    ) -> tuple[tuple[Draw, Array, Array, Array], Array]:
        draw, findings = gibbs.sweep(key, data, carry[0])
        scales = jnp.sqrt((findings.mixing**2).sum(0).mean(1, keepdims=True))
        sums = carry[1] + findings.estimates * scales, carry[2] + (draw.states > 0)
        return (draw, *sums, findings.mixing / scales), findings.log_likelihood

    def stretch(
        carry: tuple[Draw, Array, Array, Array], keys: Array
    ) -> tuple[tuple[Draw, Array, Array, Array], tuple[Array, Array]]:
        carry, log_likelihoods = jax.lax.scan(sweep, carry, keys)
        return carry, (carry[3], log_likelihoods)

    zeros, keys = jnp.zeros_like(start.sources), jax.random.split(key, (draws, thinning))
    (last, sources, activity, _), (mixing, logs) = jax.lax.scan(
        stretch, (start, zeros, zeros, start.mixing), keys
    )
    return Chain(last, sources / logs.size, activity / logs.size, mixing, logs.ravel())


@jax.jit
def restarts(ends: Sequence[Draw], log_likelihoods: Sequence[Array]) -> list[Draw]:
    """Where each chain goes on from: its own end or, if it is stuck, the best chain's.

    With more sources than channels, a wrong path can be as likely as the right one. Chains go
    wrong in different ways, so each gains by every other that agrees with it.
    """
    late = jnp.stack([values[len(values) // 2 :] for values in log_likelihoods])
    levels = jnp.nan_to_num(late.mean(1), nan=-jnp.inf)
    deviation = late[jnp.argmax(levels)].std()
    stacked = jax.tree.map(lambda *values: jnp.stack(values), *ends)
    levels += _VOTE * deviation * _agreeing(stacked.mixing)
    best = jnp.argmax(levels)
    stuck = levels < levels[best] - _STUCK * deviation
    origins = jnp.where(stuck, best, jnp.arange(len(ends)))
    return [jax.tree.map(lambda values, at=origin: values[at], stacked) for origin in origins]


def _agreeing(paths: Array) -> Array:
    """For each of `(chains, channels, sources, samples)`, how many have all of its directions."""
    directions = unit_columns(_judged(paths).swapaxes(0, 1))
    cosines = jnp.abs(jnp.einsum("nait,nbjt->abijt", directions, directions)).mean(-1)
    return (cosines.max(3).min(2) > _AGREEMENT).sum(1)


def _judged(paths: Array) -> Array:
    return paths[..., :: max(paths.shape[-1] // _JUDGED_TIMES, 1)]


@jax.jit
@jax.default_matmul_precision("highest")
def pool(chains: list[Chain]) -> tuple[Array, Array, Array, Array]:
    """The sources, their activity and all draws of the mixing, aligned, and the worst R-hat."""
    sources, activity, mixing = (
        jnp.stack(part) for part in zip(*(chain[1:4] for chain in chains), strict=True)
    )
    directions = unit_columns(mixing.mean(1).swapaxes(0, 1))
    signed = signed_matching(jnp.einsum("ncit,njt->ijc", directions, directions[:, 0]))
    mixing = jnp.einsum("cdnit,ijc->cdnjt", mixing, signed)
    judged = _judged(mixing)
    return (
        jnp.einsum("cit,ijc->jt", sources, signed) / len(chains),
        jnp.einsum("cit,ijc->jt", activity, jnp.abs(signed)) / len(chains),
        mixing.reshape(-1, *mixing.shape[2:]),
        split_r_hat(judged / jnp.linalg.norm(judged, axis=2, keepdims=True)).max(),
    )
