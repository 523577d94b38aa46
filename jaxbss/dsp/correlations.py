"""Second-order statistics of stretches of a recording, by lag or by frequency."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.dsp import fir
from jaxbss.dsp.observations import Observations
from jaxbss.dsp.prediction import levinson
from jaxbss.dsp.stft import OVERLAP
from jaxbss.dsp.sums import add


def equal_blocks(signals: Array, kept: Array, blocks: int) -> tuple[Array, Array]:
    """Cut `(channels, length)`, up to the last `kept` sample, into `(blocks, channels, size)`.

    Blocks end in zeros where they are shorter than `size`. Also gives which of `(blocks, size)` are
    kept.
    """
    if blocks == 1:
        return signals[None], kept[None]
    size, extent = -(-len(kept) // blocks), len(kept) - jnp.argmax(kept[::-1])
    index = jnp.arange(blocks + 1)
    edges = index * (extent // blocks) + jnp.minimum(index, extent % blocks)
    times = edges[:-1, None] + jnp.arange(size)
    inside = (times < edges[1:, None]) & kept[times]
    return jnp.where(inside[:, None], signals[:, times].swapaxes(0, 1), 0), inside


def lagged_products(stretches: Array, reach: int) -> Array:
    """`Σₜ xₐ(t + q) x_b(t)` for `|q| ≤ reach`, from `(..., channels, samples)`.

    The result is `(..., channels, channels, 2 reach + 1)`.
    """
    spectra = jnp.fft.rfft(stretches, fir.fast_size(max(stretches.shape[-1], reach + 1) + reach))
    products = spectra[..., None, :] * spectra[..., None, :, :].conj()
    return fir.lags_of(products, -reach, 2 * reach + 1)


def smoothed_spectra(by_lag: Array, size: int) -> Array:
    """The DFT of `size` of centred correlations, under a Parzen window, which keeps it positive."""
    reach = by_lag.shape[-1] // 2
    distance = np.abs(np.arange(-reach, reach + 1)) / (reach + 1)
    parzen = 2 * (1 - distance) ** 3 - np.maximum(1 - 2 * distance, 0) ** 3
    return fir.response(by_lag * parzen.astype(by_lag.dtype), size, -reach)


def predictor(signals: Array, order: int = 10) -> Array:
    """One prediction-error filter `(order + 1,)` for all of `(channels, length)`."""
    return levinson(lagged_products(signals[:, None], order)[:, 0, 0, order:].sum(0))[0]


def prewhitened(signals: Array, kept: Array) -> Array:
    """`(channels, length)` through their shared `predictor`, which commutes with the mixing."""
    return fir.convolve_each(predictor(signals), signals) * kept


def block_spectra(observations: Observations, kept: Array, blocks: int) -> tuple[Array, Array]:
    """Whitened cross-spectra `(blocks, channels, channels, bins)`, and the blocks' shares.

    A block is the mean of a run of frames. Frames that are silent, or that hang over an end or a
    masked stretch, are left out: a sudden edge does not obey the mixing.
    """
    bins, _, frames = observations.spectra.shape
    window = 2 * (bins - 1)
    hop = window // OVERLAP
    hops = jnp.pad(kept, (window - hop, frames * hop - len(kept))).reshape(-1, hop).all(1)
    whole = add(hops[i : i + frames].astype(int) for i in range(OVERLAP)) == OVERLAP
    audible = observations.support.frames > 0
    used = audible & (whole | ~(audible & whole).any())
    block = (jnp.cumsum(used) - 1) * blocks // used.sum()
    members = jax.nn.one_hot(block, blocks, dtype=observations.products.dtype, axis=0) * used
    sizes = members.sum(1)
    # An empty block has no share, and gets the mean of all to stay invertible.
    members = jnp.where(sizes[:, None] > 0, members, used)
    weights = members * audible.sum() / members.sum(1, keepdims=True)
    return observations.covariances(weights), sizes / sizes.sum()
