"""Undo the arbitrary order and signs of sources, without which an average would cancel."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import small
from jaxbss.dsp.sums import add


def signed_matching(similarity: Array) -> Array:
    """Pair off rows and columns of `(size, size, batch)`, the most alike first.

    The result has each pair's sign at its place, and zeros elsewhere.
    """
    size, _, batch = similarity.shape
    places = jnp.arange(size)

    def pair(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        scores, matching = state
        best = jnp.argmax(scores.reshape(size * size, batch), 0)
        row, column = places[:, None, None] == best // size, places[:, None] == best % size
        return jnp.where(row | column, -1, scores), jnp.where(row & column, signs, matching)

    signs = jnp.where(similarity < 0, -1, 1).astype(similarity.dtype)
    return small.sweep(size, pair, (jnp.abs(similarity), jnp.zeros_like(similarity)))[1]


def unit_columns(mixing: Array) -> Array:
    """`(channels, ...)` at unit length along its first axis."""
    return mixing * jax.lax.rsqrt(add(row * row for row in mixing) + 1e-20)
