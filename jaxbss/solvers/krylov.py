"""Solve a linear system that is known only by its products."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

_MEMORY, _MOST_STEPS, _MOST_IDLE = 8, 1000, 20


class _Search(NamedTuple):
    solution: Array
    residual: Array
    scaled: Array  # the residual, preconditioned
    past: tuple[Array, Array, Array]  # directions, their products, and those preconditioned
    steps: Array
    mark: Array  # the squared residual when it last fell by a tenth
    marked_at: Array


def conjugate_residuals(
    product: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    target: Array,
    tolerance: float,
) -> tuple[Array, Array]:
    """The vector whose `product` is `target`, and whether it was found to that `tolerance`.

    The matrix need be neither symmetric nor definite, but `precondition` must be both. Eisenstat,
    Elman and Schultz, "Variational iterative methods for nonsymmetric systems of linear
    equations", SIAM J. Numer. Anal., 1983.
    """
    peak = jax.lax.stop_gradient(jnp.abs(target).max())
    target = target / jnp.where(peak > 0, peak, 1)

    def size(search: _Search) -> Array:
        return (search.residual * search.scaled).sum()

    def advance(search: _Search) -> _Search:
        image = product(search.scaled)
        overlaps = (search.past[2] * image).sum(1, keepdims=True)
        direction = search.scaled - (overlaps * search.past[0]).sum(0)
        image -= (overlaps * search.past[1]).sum(0)
        scaled = precondition(image)
        norm = jax.lax.rsqrt((image * scaled).sum() + 1e-30)
        new = direction * norm, image * norm, scaled * norm
        length, slot = (search.residual * new[2]).sum(), search.steps % _MEMORY
        search = search._replace(
            solution=search.solution + length * new[0],
            residual=search.residual - length * new[1],
            scaled=search.scaled - length * new[2],
            past=jax.tree.map(lambda past, row: past.at[slot].set(row), search.past, new),
            steps=search.steps + 1,
        )
        fell = size(search) < 0.9 * search.mark
        return search._replace(
            mark=jnp.where(fell, size(search), search.mark),
            marked_at=jnp.where(fell, search.steps, search.marked_at),
        )

    def unfinished(search: _Search) -> Array:
        hopeful = (search.steps < _MOST_STEPS) & (search.steps - search.marked_at < _MOST_IDLE)
        return hopeful & (size(search) > enough)

    scaled, zero = precondition(target), jnp.array(0)
    past, first = jnp.zeros((_MEMORY, len(target)), target.dtype), (target * scaled).sum()
    enough = tolerance**2 * first
    start = _Search(0 * target, target, scaled, (past, past, past), zero, first, zero)
    end = jax.lax.while_loop(unfinished, advance, start)
    return end.solution * peak, (size(end) <= enough) & jnp.isfinite(end.solution).all()
