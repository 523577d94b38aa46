"""Speech-like sources, for when no recordings are at hand."""

import numpy as np

from jaxbss.scenes.mixing import Seed

_FORMANTS_HZ = ((300, 800), (900, 2200), (2400, 3400))


def synthetic_talkers(
    sources: int, samples: int, sample_rate: int = 16_000, seed: Seed = 0
) -> np.ndarray:
    """Independent streams of syllables and pauses, `(samples, sources)`, of unit variance."""
    random = np.random.default_rng(seed)
    talkers = np.stack([_talker(samples, sample_rate, random) for _ in range(sources)])
    return (talkers / talkers.std(1, keepdims=True)).T


def _talker(samples: int, rate: int, random: np.random.Generator) -> np.ndarray:
    pitch, pieces, length = random.uniform(100, 220), [], 0
    while length < samples:
        pause = np.zeros(int(rate * random.exponential(0.12)))
        pieces += [_syllable(int(rate * random.uniform(0.1, 0.35)), pitch, rate, random), pause]
        length += len(pieces[-2]) + len(pause)
    return np.concatenate(pieces)[:samples]


def _syllable(samples: int, pitch: float, rate: int, random: np.random.Generator) -> np.ndarray:
    """A gliding pulse train with some breath, through three resonances."""
    start, end = pitch * random.uniform(0.8, 1.25, 2)
    cycles = np.cumsum(np.linspace(start, end, samples)) / rate
    excitation = np.diff(np.floor(cycles), prepend=0) + 0.03 * random.normal(size=samples)
    hertz = np.fft.rfftfreq(samples, 1 / rate)
    response = sum(1 / (1 + 1j * (hertz - random.uniform(*band)) / 120) for band in _FORMANTS_HZ)
    shaped = np.fft.irfft(np.fft.rfft(excitation) * response * hertz / (hertz + 80), samples)
    return shaped * np.hanning(samples) * random.lognormal(0, 0.5)
