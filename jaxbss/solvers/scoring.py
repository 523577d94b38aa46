"""Newton steps on the block likelihood."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.block_likelihood import Assessment, BlockLikelihood
from jaxbss.solvers.crosstalk import expansion
from jaxbss.solvers.damping import FIRST_DAMPING, damped_step, next_damping
from jaxbss.solvers.loop import History, iterate

# Shares of the curvature's diagonal: always added, and added in proportion to the damping.
_RIDGE, _EVEN_DAMPING = 1e-5, 1e-2


class _Search(NamedTuple):
    best: Assessment
    damping: Array
    expected: Array  # the fall in cost that the last step was expected to give


def maximise(
    likelihood: BlockLikelihood,
    filters: Array,
    bases: Array,
    *,
    iterations: int,
    tolerance: float | Array,
    patience: int | Array | None = None,
) -> tuple[Assessment, History]:
    """Improve `filters` until a step is expected to lower the cost by less than `tolerance`.

    Output `i` may gain any filters on `bases[i] @ x`, where `bases` is `(outputs, channels,
    channels)`. `patience` is as for `iterate`.
    """
    infinity = jnp.array(jnp.inf, filters.dtype)
    first = likelihood.settled(filters)
    search = _Search(first, jnp.full_like(infinity, FIRST_DAMPING), infinity)
    search, history = iterate(
        _step,
        (likelihood, bases),
        search,
        iterations=iterations,
        tolerance=tolerance,
        remaining=lambda _, search: search.expected,
        patience=patience,
    )
    return search.best, history


def _step(data: tuple[BlockLikelihood, Array], search: _Search) -> tuple[_Search, Array]:
    (likelihood, bases), best = data, search.best
    taps = best.filters.shape[-1]
    gradient, within, between = expansion(*likelihood.moments(best), bases, taps, best.trust)
    ridge = (_RIDGE + _EVEN_DAMPING * search.damping) * jnp.diag(jnp.diag(within))
    step, solved = damped_step(gradient, within + between, search.damping * within + ridge)
    change = jnp.einsum("obt,obc->oct", step.reshape(best.filters.shape), bases)
    trial = likelihood.assess(best.filters + change, best.shapes)
    better = trial.cost <= best.cost
    expected = jnp.where(solved, -gradient @ step / 2, jnp.inf)
    best = jax.tree.map(lambda new, old: jnp.where(better, new, old), trial, best)
    return _Search(best, next_damping(search.damping, better & solved), expected), best.cost
