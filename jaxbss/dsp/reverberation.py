"""Take from each frame what earlier frames predict, which is the room's late echo.

Weighted prediction error: Nakatani et al., "Speech dereverberation based on variance-normalized
delayed linear prediction", IEEE TASLP 2010, and Yoshioka and Nakatani, 2012.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import small
from jaxbss.dsp.stft import OVERLAP, frame_count, istft, nearest_window, stft
from jaxbss.errors import InputError
from jaxbss.settings import Setting
from jaxbss.signals import Recording, padded_length, shaped_as_columns, trim

MOST_COEFFICIENTS, MOST_VALUES = 512, 2**28
_WINDOW_SECONDS, _USUAL_COEFFICIENTS, _USUAL_TAPS = 0.032, 80, (5, 30)
_FRAMES_PER_COEFFICIENT = 4
# Shares of a bin's mean power, and of its correlations' diagonal, that keep float32 stable.
_FLOOR, _LOADING = 1e-5, 1e-6
_VALUES_AT_ONCE = 2**20


def innovations(spectra: Array, taps: int, delay: int, iterations: int) -> Array:
    """`(bins, channels, frames)` less its prediction from `taps` frames, `delay` or more ago."""
    _, channels, frames = spectra.shape

    def of_bin(observed: Array) -> Array:
        level = jnp.sqrt(small.power(observed).mean() + 1e-30)
        observed /= level
        padded = jnp.pad(observed, ((0, 0), (delay + taps, 0)))
        past = jnp.concatenate([padded[:, taps - tap :][:, :frames] for tap in range(taps)])
        # Padding and digital silence say nothing about the room.
        audible = small.power(observed).mean(0) > _FLOOR**2

        def improve(_: int, early: Array) -> Array:
            weighted = past * (audible / jnp.maximum(small.power(early).mean(0), _FLOOR))
            correlations = weighted @ past.conj().T
            correlations += jnp.diag(_LOADING * (jnp.diag(correlations).real + 1) * taps)
            factor = jax.scipy.linalg.cho_factor(correlations)
            filters = jax.scipy.linalg.cho_solve(factor, weighted @ observed.conj().T)
            return observed - filters.conj().T @ past * audible

        return level * jax.lax.fori_loop(0, iterations, improve, observed)

    at_once = _VALUES_AT_ONCE // (channels * taps * frames)
    on_cpu = jax.default_backend() == "cpu"
    return jax.lax.map(of_bin, spectra, batch_size=None if on_cpu else max(64 * at_once, 1))


def dereverberate(
    x: Any,
    sample_rate: float,
    *,
    window: int | None = None,
    taps: int | None = None,
    delay: int = 3,
    iterations: int = 3,
) -> Array:
    """`(samples, channels)` without its late reverberation and its mean. It can be traced.

    Weighted prediction error (Nakatani et al., IEEE TASLP 2010). It works best with more channels
    than talkers, and keeps what tells the talkers apart, so `separate` can follow it.

    Args:
        window: Of the STFT, whose hop is a quarter of it. Left out, 32 ms.
        taps: Past frames that predict each one. Left out, 30 for two channels and fewer for more.
        delay: The nearest of those frames. Echoes within that many hops are kept.
    """
    columns = shaped_as_columns(x)
    samples, channels = columns.shape
    rate = Setting(float, "", 1000, 2**24).check_static("sample_rate", sample_rate)
    window = nearest_window(_WINDOW_SECONDS * rate) if window is None else window
    if (window := Setting(int, "", 16, 2**16).check_static("window", window)) % OVERLAP:
        raise InputError(f"window must be a multiple of {OVERLAP}, not {window}.")
    if not 0 < channels <= min(samples, 32) or columns.size > MOST_VALUES:
        raise InputError(
            f"The input has shape {columns.shape}. It must be (samples, channels), with 1 to 32 "
            f"channels and at most {MOST_VALUES} values."
        )
    most = (
        min(frame_count(samples, window) // _FRAMES_PER_COEFFICIENT, MOST_COEFFICIENTS) // channels
    )
    if most < 1:
        raise InputError(
            f"{samples} samples are too few to learn the echoes of {channels} channels."
        )
    usual = min(max(_USUAL_COEFFICIENTS // channels, _USUAL_TAPS[0]), _USUAL_TAPS[1], most)
    taps = Setting(int, "", 1, most).check_static("taps", usual if taps is None else taps)
    delay = Setting(int, "", 1, 100).check_static("delay", delay)
    iterations = Setting(int, "", 1, 100).check_static("iterations", iterations)
    recording = Recording.of(columns, padded_length(samples))
    return trim(_dereverberate(recording, window, taps, delay, iterations), samples)


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4))
@jax.default_matmul_precision("highest")
def _dereverberate(
    recording: Recording, window: int, taps: int, delay: int, iterations: int
) -> Array:
    signals, gain = recording.normalised()
    return (
        gain
        * istft(innovations(stft(signals, window), taps, delay, iterations), signals.shape[1]).T
    )
