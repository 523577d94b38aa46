"""Mix sources through a matrix or through filters."""

from typing import Any, NamedTuple

import numpy as np

from jaxbss.errors import InputError
from jaxbss.signals import as_columns

Seed = int | np.random.Generator


class Scene(NamedTuple):
    """A mixture and the truth behind it."""

    mixture: np.ndarray  # (samples, channels): the sum of the images, and any noise
    images: np.ndarray  # (samples, sources, channels)
    filters: np.ndarray  # (channels, sources, taps), with any balancing gains

    @property
    def references(self) -> np.ndarray:
        """Each source as the first channel hears it, `(samples, sources)`."""
        return self.images[:, :, 0]

    def with_peak(self, peak: float) -> "Scene":
        """The same scene, scaled so that the mixture's largest magnitude is `peak`."""
        gain = peak / (np.abs(self.mixture).max() or peak)
        return Scene(*(gain * part for part in self))


def convolutive(
    sources: Any,
    filters: Any,
    *,
    balance: bool = False,
    noise_db: float | None = None,
    seed: Seed = 0,
) -> Scene:
    """Mix `(samples, sources)` through FIR `filters` `(channels, sources, taps)`.

    Args:
        balance: Scale each source to unit variance at the first channel.
        noise_db: The level of added white sensor noise relative to the mixture, such as -40.
        seed: Seeds the noise.
    """
    from scipy import fft

    sources, filters = (
        as_columns(sources, "array of sources").astype(float),
        np.asarray(filters, float),
    )
    if filters.ndim != 3 or filters.shape[1] != sources.shape[1] or not filters.size * sources.size:
        raise InputError(
            f"Sources of shape {sources.shape} need a mixing system of shape (channels, "
            f"{sources.shape[1]}), or (channels, {sources.shape[1]}, taps), not {filters.shape}."
        )
    if not np.isfinite(filters).all() or not np.isfinite(noise_db or 0):
        raise InputError("The mixing system or the noise level has a NaN or an infinity.")
    # Time is last in memory, since NumPy is slow along short axes.
    if filters.shape[-1] == 1:
        images = filters * np.ascontiguousarray(sources.T)
    else:
        size = fft.next_fast_len(len(sources) + filters.shape[-1] - 1, real=True)
        images = fft.irfft(fft.rfft(filters, size) * fft.rfft(sources.T, size), size)
        images = images[..., : len(sources)]
    if balance:
        levels = images[0].std(1, keepdims=True)
        if not levels.all():
            raise InputError(
                f"Source {np.argmin(levels)} (counting from 0) is silent at the first channel."
            )
        images, filters = images / levels, filters / levels
    images, mixture = images.T, images.sum(1).T
    if noise_db is not None:
        noise = np.random.default_rng(seed).normal(size=mixture.shape)
        mixture = mixture + noise * mixture.std() * 10 ** (noise_db / 20)
    return Scene(mixture, images, filters)


def instantaneous(sources: Any, mixing: Any, **options: Any) -> Scene:
    """Mix `(samples, sources)` through `mixing` `(channels, sources)`. Options as `convolutive`."""
    return convolutive(sources, np.asarray(mixing, float)[..., None], **options)


def panning(degrees: Any) -> np.ndarray:
    """The `(2, sources)` matrix that pans at constant power: 0 is left and 90 is right."""
    return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])


def side_by_side(signals: list[np.ndarray]) -> np.ndarray:
    """Stack arrays along a new second axis, padding the shorter ones with zeros."""
    stacked = np.zeros((max(map(len, signals)), len(signals), *signals[0].shape[1:]))
    for index, signal in enumerate(signals):
        stacked[: len(signal), index] = signal
    return stacked
