"""Scenes and scores for the tests. The scores are plain NumPy, apart from the code under test."""

import functools
import itertools
from pathlib import Path

import numpy as np

from jaxbss import METHODS, scenes
from jaxbss.methods.bayesian.recipes import DriftingMethod
from jaxbss.methods.convolutive import ConvolutiveMethod
from jaxbss.methods.instantaneous.base import InstantaneousMethod

CONFIGS = Path(__file__).parents[1] / "configs"
RATE, SAMPLES = 16_000, 48_000
INSTANTANEOUS = [name for name, kind in METHODS.items() if issubclass(kind, InstantaneousMethod)]
CONVOLUTIVE = [
    name
    for name, kind in METHODS.items()
    if issubclass(kind, ConvolutiveMethod) and not kind.adapts
]
ONLINE = [name for name, kind in METHODS.items() if getattr(kind, "adapts", False)]
SAMPLERS = [name for name, kind in METHODS.items() if issubclass(kind, DriftingMethod)]
# For tests that compile anew, which is most of their time: the fullest method of each family.
FAMILIES = ["multiscale", "decorrelation", "nga-lp"]


@functools.cache
def room(sources, channels, samples=SAMPLES, seed=0):
    """Synthetic talkers in a small room of random decaying echoes."""
    random = np.random.default_rng([seed, sources, channels])
    filters = 0.1 * random.normal(size=(channels, sources, 64)) * np.exp(-np.arange(64) / 16)
    for channel, source in np.ndindex(channels, sources):
        filters[channel, source, 2 * ((channel * (source + 1)) % 7)] += 1
    talkers = scenes.synthetic_talkers(sources, samples, RATE, random)
    scene = scenes.convolutive(talkers, filters, balance=True, noise_db=-50, seed=random)
    scene = scene.with_peak(0.5)
    return scene._replace(mixture=scene.mixture.astype(np.float32))


def si_sdr(references, estimates):
    """In float64, by trying every pairing."""
    references, estimates = np.asarray(references, float), np.asarray(estimates, float)

    def one(reference, estimate):
        target = reference * (reference @ estimate) / (reference @ reference)
        return 10 * np.log10((target @ target) / ((estimate - target) ** 2).sum())

    table = np.array([[one(r, e) for e in estimates.T] for r in references.T])
    pairings = itertools.permutations(range(table.shape[1]), len(table))
    return max((table[range(len(table)), pairing] for pairing in pairings), key=sum)


def gain(references, estimates):
    """The mean SI-SDR improvement over the references' sum."""
    unprocessed = references.sum(1, keepdims=True).repeat(references.shape[1], 1)
    return si_sdr(references, estimates).mean() - si_sdr(references, unprocessed).mean()


def mismatch(actual, expected):
    """The error's norm relative to that of `expected`."""
    actual, expected = np.asarray(actual) + np.float64(0), np.asarray(expected) + np.float64(0)
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def complex_normal(random, *shape):
    return (random.normal(size=shape) + 1j * random.normal(size=shape)).astype(np.complex64)


def covariances(random, *shape):
    """Positive definite matrices, `(..., size, size, batch)`."""
    *leading, size, batch = shape
    factors = complex_normal(random, *leading, size, 2 * size, batch)
    return np.einsum("...ikf,...jkf->...ijf", factors, factors.conj())
