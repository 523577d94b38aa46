"""Put the sources in the same order in every bin, by when each is active.

Bins are matched to their neighbours' mean activity (Sawada, Araki and Makino, IEEE TASLP 2011).
That leaves whole ranges of frequency swapped, which are then tried as blocks.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.dsp import bands
from jaxbss.dsp.observations import Support

# The neighbourhoods, in bands, of the passes over bins before and after the blocks.
_WIDE, _NARROW = (20, 20, 10, 10, 5), (5, 2, 1)
_NEAR, _FAR = 5.0, 0.15
_MOVES_PER_SOURCE = 4


def order(shares: Array, support: Support) -> Array:
    """Which of each bin's sources belongs in each place, `(bins, sources)`.

    `shares` is `(bins, sources, frames)`.
    """
    shares, support = jax.lax.stop_gradient((shares, support))
    activity = _unit((shares - support.over_frames(shares)[..., None]) * (support.frames > 0))
    trust = (support.bins / support.bins.max()) ** 0.25
    found = jnp.broadcast_to(jnp.arange(shares.shape[1]), shares.shape[:2])

    def visit(found: Array, turn: tuple[Array, Array]) -> tuple[Array, None]:
        width, ends_wide = turn
        found = _by_bin(activity, trust, found, width)
        return jax.lax.cond(
            ends_wide, lambda: _by_block(activity, trust, found), lambda: found
        ), None

    widths = jnp.array(_WIDE + _NARROW, shares.dtype)
    return jax.lax.scan(visit, found, (widths, jnp.arange(len(widths)) == len(_WIDE) - 1))[0]


def reordered(values: Array, order: Array) -> Array:
    """`(bins, sources, frames)` in that `order`."""
    return values[jnp.arange(len(order))[:, None], order]


def _unit(rows: Array) -> Array:
    return rows * jax.lax.rsqrt((rows**2).sum(-1, keepdims=True) + 1e-12)


def _pairs(sources: int) -> Array:
    return jnp.array(list(itertools.combinations(range(sources), 2)))


def _exchange(sources: int, pair: Array) -> Array:
    return jnp.arange(sources).at[pair].set(pair[::-1])


def _by_bin(activity: Array, trust: Array, found: Array, width: Array) -> Array:
    bins, sources, _ = activity.shape
    spread = bands.triangles(bins, activity.dtype)
    means = jnp.tensordot(
        spread / (spread.sum(1, keepdims=True) + 1e-6) * trust, reordered(activity, found), 1
    )
    centres = _unit(jnp.tensordot(jnp.exp(-bands.distances(activity.dtype) / width), means, 1))
    scores = jnp.einsum("fkt,fjt->fkj", jnp.tensordot(spread.T, centres, 1), activity)

    def total(order: Array) -> Array:
        return jnp.take_along_axis(scores, order[..., None], 2).sum(1)

    def improve(order: Array, pair: Array) -> tuple[Array, None]:
        other = order[:, _exchange(sources, pair)]
        return jnp.where(total(other) > total(order), other, order), None

    return jax.lax.scan(improve, found, jnp.tile(_pairs(sources), (min(sources - 1, 2), 1)))[0]


def _by_block(activity: Array, trust: Array, found: Array) -> Array:
    """Again and again, swap the two sources in the range of bands where that gains most."""
    (bins, sources, _), pairs = activity.shape, _pairs(activity.shape[1])
    band, index = np.round(bands.places(bins)).astype(int), np.arange(bands.BANDS)[:, None]
    pool = (band == index) / np.maximum((band == index).sum(1, keepdims=True), 1)
    pool = pool.astype(activity.dtype)
    means = (
        _unit(jnp.tensordot(pool, reordered(activity, found), 1)) * (pool @ trust)[:, None, None]
    )
    apart = bands.distances(activity.dtype)
    ties = (np.exp(-apart / _NEAR) + _FAR) * (apart > 0)

    def move(_: int, blocks: Array) -> Array:
        placed = reordered(means, blocks)
        contrasts = placed[:, pairs[:, 0]] - placed[:, pairs[:, 1]]
        agreement = jnp.einsum("bpt,cpt->pbc", contrasts, contrasts) * ties
        sums = jnp.pad(agreement.cumsum(1).cumsum(2), ((0, 0), (1, 0), (1, 0)))
        own, rows = jnp.diagonal(sums, axis1=1, axis2=2), sums[..., -1]
        # A swap turns round the agreement between a range and all outside it.
        gains = jnp.triu((own + rows)[:, :, None] + (own - rows)[:, None] - 2 * sums, 1)
        pair, low, high = jnp.unravel_index(gains.argmax(), gains.shape)
        inside = (index >= low) & (index < high) & (gains.max() > 1e-2)
        return jnp.where(inside, blocks[:, _exchange(sources, pairs[pair])], blocks)

    unmoved = jnp.broadcast_to(jnp.arange(sources), (bands.BANDS, sources))
    blocks = jax.lax.fori_loop(0, _MOVES_PER_SOURCE * sources, move, unmoved)
    return jnp.take_along_axis(found, blocks[band], 1)
