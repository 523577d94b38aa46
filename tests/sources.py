"""Instantaneous mixtures for the tests. They share one shape, and so one compilation a method."""

import numpy as np
from scipy.signal import chirp, lfilter

from jaxbss.scenes.densities import independent_sources

LENGTH = 8000
MIXING = np.array([[1, 0.6, -0.4], [0.5, -1, 0.7], [0.2, 0.8, 1]])


def standard(columns):
    columns = np.transpose(columns)
    return (columns - columns.mean(0)) / columns.std(0)


def drawn(*densities, seed=0, samples=LENGTH):
    return independent_sources(densities, samples, np.random.default_rng(seed))


def coloured(poles=(0.9, 0.2, -0.6), seed=0):
    """Gaussian and steady, so that only their spectra differ."""
    noises = np.random.default_rng(seed).normal(size=(len(poles), LENGTH))
    return standard(
        [lfilter([1], [1, -pole], noise) for pole, noise in zip(poles, noises, strict=True)]
    )


def changing(seed=0):
    """Gaussian and white, so that only their levels differ."""
    random = np.random.default_rng(seed)
    levels = random.uniform(0.3, 2, (3, LENGTH // 400)).repeat(400, 1)
    return standard(levels * random.normal(size=levels.shape))


def chirps():
    """Of one level and one overall spectrum, so that only time and frequency together differ."""
    times = np.arange(LENGTH)
    up = chirp(times, 0.02, LENGTH, 0.45)
    return standard([up, up[::-1], np.roll(up, LENGTH // 2)])


def varied(seed=0):
    """Different in kurtosis, spectrum and level over time, which suits every method."""
    flat, peaked, spiky = drawn("uniform", "laplace", "laplace", seed=seed).T
    levels = np.resize([0.3, 2, 0.6, 1.5], (LENGTH // 500)).repeat(500)
    return standard(
        [
            flat,
            lfilter([1, 0.5], 1, peaked) * levels[::-1] ** 0.2,
            lfilter([1, -0.6], 1, spiky) * levels,
        ]
    )


def mixed(sources):
    return (sources @ MIXING.T).astype(np.float32)


def amari(unmixing, mixing=MIXING):
    """In float64, apart from the code under test."""
    gains = np.abs(np.asarray(unmixing, float) @ mixing)
    spread = sum((gains.sum(axis) / gains.max(axis) - 1).sum() for axis in (0, 1))
    return spread / (2 * len(gains) * (len(gains) - 1))
