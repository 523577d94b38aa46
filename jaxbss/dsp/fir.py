"""FIR filters and their spectra. Taps, lags and bins are on the last axis."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.dsp.sums import add

# Up to this many taps or lags, and entries in all, a DFT is faster as a matrix product.
_FEW_TERMS, _SMALL_MATRIX = 64, 2**18
_LEAST_SEGMENT = 4096


def fast_size(least: int) -> int:
    """The next even length with no prime factor above 5."""
    return min(
        odd * 2 ** max(1, math.ceil(math.log2(least / odd))) for odd in (1, 3, 5, 9, 15, 25, 45)
    )


def identity(channels: int, taps: int, like: Array, delay: int = 0) -> Array:
    """The system `(channels, channels, taps)` that only delays, in the precision of `like`."""
    return jnp.asarray(np.eye(channels)[..., None] * (np.arange(taps) == delay), like.dtype)


def bin_shares(like: Array) -> np.ndarray:
    """Weights `(bins,)` that turn a sum over the bins of a real DFT into a mean over the circle."""
    bins = like.shape[-1]
    shares = np.full(bins, 1 / (bins - 1), jnp.finfo(like.dtype).dtype)
    shares[[0, -1]] /= 2
    return shares


def _waves(first: int, terms: int, size: int, like: Array) -> np.ndarray | None:
    """The cosines and then the negated sines of a small DFT, `(terms, 2 bins)`."""
    if terms > _FEW_TERMS or terms * size > _SMALL_MATRIX:
        return None
    angles = np.outer(first + np.arange(terms), np.arange(size // 2 + 1)) * (2 * np.pi / size)
    return np.hstack([np.cos(angles), -np.sin(angles)]).astype(jnp.finfo(like.dtype).dtype)


def response(taps: Array, size: int, first: int = 0) -> Array:
    """The real DFT of even `size` of taps that start at lag `first`, `(..., size / 2 + 1)`."""
    if (waves := _waves(first, taps.shape[-1], size, taps)) is not None:
        return jax.lax.complex(*jnp.split(taps @ waves, 2, axis=-1))
    padded = jnp.pad(taps, [(0, 0)] * (taps.ndim - 1) + [(0, size - taps.shape[-1])])
    return jnp.fft.rfft(jnp.roll(padded, first, -1))


def lags_of(spectra: Array, first: int, count: int) -> Array:
    """Invert `response`: `count` lags from `first`, `(..., count)`."""
    size = 2 * (spectra.shape[-1] - 1)
    if (waves := _waves(first, count, size, spectra)) is not None:
        cosines, sines = np.split(waves, 2, axis=-1)
        shares = bin_shares(spectra)
        return spectra.real @ (cosines * shares).T + spectra.imag @ (sines * shares).T
    circle, start = jnp.fft.irfft(spectra, size), first % size
    wrapped = circle[..., : max(start + count - size, 0)]
    return jnp.concatenate([circle[..., start : start + count], wrapped], -1)


def segments(signals: Array, size: int, hop: int, lead: int) -> Array:
    """Cut `(channels, samples)` into `(channels, count, size)`, the first from sample `-lead`."""
    count = -(-signals.shape[1] // hop)
    tail = max((count - 1) * hop + size - lead - signals.shape[1], 0)
    padded, starts = jnp.pad(signals, ((0, 0), (lead, tail))), hop * np.arange(count)
    return jax.vmap(lambda at: jax.lax.dynamic_slice_in_dim(padded, at, size, 1), 0, 1)(starts)


def mix(responses: Array, spectra: Array) -> Array:
    """Multiply `(channels, segments, bins)` by `(outputs, channels, bins)`."""
    return add(responses[:, c, None] * spectra[c] for c in range(len(spectra)))


def convolve(filters: Array, signals: Array, delay: int = 0) -> Array:
    """Filter `(channels, samples)` by `(outputs, channels, taps)`, whose tap `delay` is lag 0."""
    samples, taps = signals.shape[1], filters.shape[-1]
    size = fast_size(min(max(8 * taps, _LEAST_SEGMENT), samples + 2 * taps))
    spectra = jnp.fft.rfft(segments(signals, size, size - taps + 1, taps - 1 - delay))
    filtered = jnp.fft.irfft(mix(response(filters, size), spectra), size)
    return filtered[..., taps - 1 :].reshape(len(filters), -1)[:, :samples]


def convolve_each(filters: Array, signals: Array) -> Array:
    """Filter `(channels, samples)`, each by its own of `(channels, taps)` or all by `(taps,)`."""
    filters = jnp.broadcast_to(filters, (len(signals), filters.shape[-1]))
    return jax.vmap(lambda f, x: convolve(f[None, None], x[None])[0])(filters, signals)


def block_toeplitz(by_lag: Array, taps: int) -> Array:
    """The covariance of `taps` delays of each channel, from centred `(..., size, size, lags)`."""
    delays, size = np.arange(taps), by_lag.shape[-2] * taps
    entries = by_lag[..., by_lag.shape[-1] // 2 + delays - delays[:, None]]
    return entries.swapaxes(-3, -2).reshape(*by_lag.shape[:-3], size, size)


def minimum_phase(log_magnitudes: Array) -> Array:
    """The causal response with a causal inverse that has these magnitudes, `(..., bins)`.

    Folding the cepstrum does what reflecting roots into the unit circle does, without finding them.
    """
    bins = log_magnitudes.shape[-1]
    size = 2 * (bins - 1)
    cepstrum = jnp.fft.irfft(log_magnitudes, size)[..., :bins]
    return jnp.exp(jnp.fft.rfft(cepstrum * size * bin_shares(cepstrum), size))
