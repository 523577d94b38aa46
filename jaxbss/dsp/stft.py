"""An exactly invertible short-time Fourier transform: Hann window, hop of a quarter."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

OVERLAP = 4
SQUARED_WINDOW_MEAN = 3 / 8


def hann(window: int, like: Array) -> np.ndarray:
    """The periodic Hann window, in the precision of `like`."""
    return np.hanning(window + 1)[:-1].astype(jnp.finfo(like.dtype).dtype)


def frame_count(samples: int, window: int) -> int:
    """The number of frames that overlap a signal of `samples` samples."""
    return math.ceil(samples / (window // OVERLAP)) + OVERLAP - 1


def nearest_window(samples: float) -> int:
    """The power of two, or three times one, that is nearest to `samples`: a fast FFT size."""
    octave = 2 ** math.floor(math.log2(max(samples, 4 * OVERLAP)))
    return min((octave, 3 * octave // 2, 2 * octave), key=lambda size: abs(size - samples))


@jax.jit(static_argnames=("window", "frames"))
def stft(signals: Array, window: int, frames: int | None = None) -> Array:
    """Transform `(channels, samples)` to `(bins, channels, frames)`.

    `window` is a multiple of 4. Appending zeros, or asking for more `frames` than
    `frame_count`, only appends silent frames.
    """
    channels, samples = signals.shape
    hop, frames = window // OVERLAP, frames or frame_count(samples, window)
    padded = jnp.pad(signals, ((0, 0), (window - hop, frames * hop - samples)))
    hops = np.arange(frames)[:, None] + np.arange(OVERLAP)
    segments = padded.reshape(channels, -1, hop)[:, hops].reshape(channels, frames, window)
    return jnp.fft.rfft(segments * hann(window, signals)).transpose(2, 0, 1)


@jax.jit(static_argnames="samples")
def istft(spectra: Array, samples: int) -> Array:
    """Invert `stft`: `(bins, channels, frames)` to `(channels, samples)`.

    Gives the signal whose transform is nearest to `spectra` (Griffin and Lim, 1984).
    """
    bins, channels, frames = spectra.shape
    window = 2 * (bins - 1)
    hop, whole = window // OVERLAP, frames - OVERLAP + 1
    segments = jnp.fft.irfft(spectra.transpose(1, 2, 0), window)
    taper = (hann(window, segments) / (OVERLAP * SQUARED_WINDOW_MEAN)).reshape(OVERLAP, hop)
    parts = segments.reshape(channels, frames, OVERLAP, hop)
    overlapping = [
        parts[:, OVERLAP - 1 - i : OVERLAP - 1 - i + whole, i] * taper[i] for i in range(OVERLAP)
    ]
    return sum(overlapping[1:], overlapping[0]).reshape(channels, -1)[:, :samples]
