"""The FastICA iteration: a Newton step for each row, which takes the signals to be white.

Hyvärinen, "Fast and robust fixed-point algorithms for independent component analysis", IEEE
Trans. Neural Networks, 1999.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.contrasts import Contrast
from jaxbss.costs.independence import contrast_means
from jaxbss.costs.relative import White
from jaxbss.dsp.matrices import orthonormalise, times
from jaxbss.solvers.implicit import Balance, at_optimum
from jaxbss.solvers.loop import History, iterate

_LEAST_CURVATURE = 1e-3

_Rows = tuple[Array, Array]  # and how far they last turned


def optimum(
    contrast: Contrast, white: White, start: Callable[[], Array], in_turn: bool, **limits: Any
) -> tuple[Array, History]:
    """`together` or `one_by_one` from `start()`, with an implicit gradient."""

    def balance(rows: Array, step: Array) -> Balance:
        rows += times(step - step.T, rows)
        _, moments, slopes, _ = contrast_means(contrast, white, rows)
        moments = times(moments, rows.T)
        bends = jax.lax.stop_gradient(slopes - jnp.diagonal(moments))
        pulls, sizes = jnp.sign(bends)[:, None] * moments, jnp.abs(bends)
        # Each pair has one angle. In turn, the earlier row alone sets it.
        gradient = jnp.triu(pulls if in_turn else pulls - pulls.T, 1)
        curvature = jnp.maximum(sizes[:, None] + sizes * (not in_turn), _LEAST_CURVATURE)
        distance = jnp.abs(gradient * jax.lax.rsqrt(curvature)).max()
        return Balance(rows, gradient, lambda vector: jnp.triu(vector, 1) / curvature, distance)

    solve = one_by_one if in_turn else together
    return at_optimum(lambda: solve(contrast, white, start(), **limits), balance, jnp.zeros_like)


def together(
    contrast: Contrast, white: White, start: Array, **limits: Any
) -> tuple[Array, History]:
    """Turn all rows at once, until none turns by more than the tolerance in `1 - |cos|`."""

    def step(state: _Rows) -> tuple[_Rows, Array]:
        target, cost = _newton(contrast, white, state[0])
        return _arrive(state[0], orthonormalise(target)), cost

    return _settle(step, start, limits)


def one_by_one(
    contrast: Contrast, white: White, start: Array, **limits: Any
) -> tuple[Array, History]:
    """Find each row in what the earlier ones leave. The history is as long as the slowest's."""

    def step(found: Array, state: _Rows) -> tuple[_Rows, Array]:
        target, cost = _newton(contrast, white, state[0])
        return _arrive(state[0], _apart_from(found, target)), cost

    def find(found: Array, index: Array) -> tuple[Array, History]:
        first = _apart_from(found, start[index][None])
        row, history = _settle(functools.partial(step, found), first, limits)
        return found.at[index].set(row[0]), history

    found, each = jax.lax.scan(find, jnp.zeros_like(start), jnp.arange(len(start)))
    return found, History(each.costs.sum(0), each.iterations.max(), each.converged.all())


def _newton(contrast: Contrast, white: White, rows: Array) -> tuple[Array, Array]:
    """The next rows, before they are made orthogonal, and the cost of these."""
    _, moments, slopes, _ = contrast_means(contrast, white, rows)
    target = moments - slopes[:, None] * rows
    return target, -jnp.abs((target * rows).sum(1)).sum()


def _apart_from(found: Array, row: Array) -> Array:
    # Twice, since one projection leaves rounding that a short remainder would magnify.
    for _ in range(2):
        row -= (row @ found.T) @ found
        row *= jax.lax.rsqrt((row**2).sum() + 1e-30)
    return row


def _arrive(old: Array, new: Array) -> _Rows:
    # From the distance, since a cosine near 1 has no digits left.
    turn = jnp.minimum(((new - old) ** 2).sum(1), ((new + old) ** 2).sum(1)).max() / 2
    return new, turn


def _settle(step: Any, start: Array, limits: dict[str, Any]) -> tuple[Array, History]:
    state = start, jnp.zeros((), start.dtype)
    (rows, _), history = iterate(step, state, remaining=lambda s: s[1], **limits)
    return rows, history
