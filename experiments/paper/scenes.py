"""The mixtures and scores for Kokkinakis and Nandi's paper, whose own filters are not given."""

from pathlib import Path

import numpy as np
from scipy.signal import welch

import jaxbss
from experiments.thesis.scenes import Random, clips
from jaxbss.scenes import Scene, convolutive

RATE, SAMPLES = 8000, 40_000
_TAPS, _SPREAD, _MARGIN = 5, 0.6, 0.04


def unrestricted(random: Random) -> np.ndarray:
    """2 x 2 filters of 5 taps uniform in ±0.6, but for a first tap of 1 on the diagonal."""
    filters = random.uniform(-_SPREAD, _SPREAD, (2, 2, _TAPS))
    filters[[0, 1], [0, 1], 0] = 1
    return filters


def restricted(random: Random) -> np.ndarray:
    """The same, with a determinant that is not minimum phase and has no root near the circle."""
    while True:
        (a, b), (c, d) = filters = unrestricted(random)
        radii = np.abs(np.roots(np.convolve(a, d) - np.convolve(b, c)))
        if radii.max() > 1 and np.abs(radii - 1).min() > _MARGIN:
            return filters


def speech(data: Path | None, random: Random, filters: np.ndarray) -> Scene:
    """Two talkers for 5 s at 8 kHz, through `filters`."""
    return convolutive(clips(data, random, "ss", SAMPLES, RATE), filters)


def sir(separator: jaxbss.Separator, scene: Scene) -> float:
    """The mean ratio in dB of each source to the others, each sent through `separator` alone."""
    parts = [np.asarray(separator(image)).std(0) for image in scene.images.swapaxes(0, 1)]
    return -float(np.mean(jaxbss.metrics.isr(np.transpose(parts))))


def spectra(signals: np.ndarray) -> np.ndarray:
    """The power spectra in dB of `(samples, columns)`, `(129, columns)`."""
    return 10 * np.log10(welch(np.asarray(signals, float), nperseg=256, axis=0)[1])


def spectral_error(estimates: np.ndarray, references: np.ndarray) -> float:
    """The mean over sources of the RMS difference in dB between the spectra, gain included."""
    paired = np.asarray(estimates)[:, np.asarray(jaxbss.metrics.match(references, estimates))]
    return float(np.sqrt(((spectra(paired) - spectra(references)) ** 2).mean(0)).mean())
