"""Newton steps on the block likelihood."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.block_likelihood import Assessment, BlockLikelihood
from jaxbss.pytree import either
from jaxbss.solvers.crosstalk import expansion
from jaxbss.solvers.damping import FIRST_DAMPING, damped_step, next_damping
from jaxbss.solvers.implicit import Balance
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
        functools.partial(_step, likelihood, bases),
        search,
        iterations=iterations,
        tolerance=tolerance,
        remaining=lambda search: search.expected,
        patience=patience,
    )
    return search.best, history


def balance(
    likelihood: BlockLikelihood, bases: Array, filters: Array, shapes: Array, step: Any
) -> Balance:
    """The conditions of a maximum, a `step` away in the taps and in the logarithms of `shapes`."""
    change, growth = step
    # Steady sources' colours hold their whole spectra, and their shapes stay flat.
    at = likelihood.assess(
        _moved(filters, change, bases), shapes * jnp.exp(growth * ~likelihood.steady)
    )
    gradient, curvature, damping = _equations(likelihood, bases, at, 0)
    curvature, damping = jax.lax.stop_gradient((curvature, damping))
    shares = jax.lax.stop_gradient(likelihood.shares[:, None, None] + 1e-6) / shapes[0].size
    drift = shares * (growth - jnp.log(at.shapes / shapes) * ~likelihood.steady)
    move, solved = damped_step(gradient, curvature, damping)
    return Balance(
        at.filters,
        (gradient, drift),
        lambda vector: (damped_step(-vector[0], curvature, damping)[0], vector[1] / shares),
        jnp.where(solved, jnp.sqrt(jnp.abs(gradient @ move) / (2 * filters.shape[-1])), jnp.inf),
    )


def _equations(
    likelihood: BlockLikelihood, bases: Array, at: Assessment, damping: float | Array
) -> tuple[Array, Array, Array]:
    """The arguments of `damped_step`."""
    taps = at.filters.shape[-1]
    gradient, within, between = expansion(*likelihood.moments(at), bases, taps, at.trust)
    ridge = (_RIDGE + _EVEN_DAMPING * damping) * jnp.diag(jnp.diag(within))
    return gradient, within + between, damping * within + ridge


def _moved(filters: Array, step: Array, bases: Array) -> Array:
    return filters + jnp.einsum("obt,obc->oct", step.reshape(filters.shape), bases)


def _step(likelihood: BlockLikelihood, bases: Array, search: _Search) -> tuple[_Search, Array]:
    best = search.best
    gradient, *matrices = _equations(likelihood, bases, best, search.damping)
    step, solved = damped_step(gradient, *matrices)
    trial = likelihood.assess(_moved(best.filters, step, bases), best.shapes)
    better = trial.cost <= best.cost
    expected = jnp.where(solved, -gradient @ step / 2, jnp.inf)
    best = either(better, trial, best)
    return _Search(best, next_damping(search.damping, better & solved), expected), best.cost
