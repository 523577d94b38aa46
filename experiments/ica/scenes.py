"""Independent sources of known densities, mixed by a random matrix."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator


def _modes(places: list[float], weights: list[float]) -> Callable[[Generator, int], np.ndarray]:
    return lambda r, n: r.choice(places, n, p=np.divide(weights, sum(weights))) + r.normal(size=n)


DENSITIES: dict[str, Callable[[Generator, int], np.ndarray]] = {
    "laplace": lambda r, n: r.laplace(size=n),
    "uniform": lambda r, n: r.uniform(size=n),
    "gaussian": lambda r, n: r.normal(size=n),
    "exponential": lambda r, n: r.exponential(size=n),
    "gamma": lambda r, n: r.gamma(6, size=n),
    "student": lambda r, n: r.standard_t(12, n),
    "bimodal": _modes([-2.5, 2.5], [1, 1]),
    "lopsided": _modes([0, 5], [4, 1]),
    "trimodal": _modes([-5, 0, 5], [1, 4, 1]),
    "flat-topped": _modes([-1, 1], [1, 1]),
}


class Problem(NamedTuple):
    """A mixture `(samples, channels)`, and its mixing matrix if that is known."""

    x: np.ndarray
    mixing: np.ndarray | None


def sources(densities: Sequence[str], samples: int, random: Generator) -> np.ndarray:
    """`(samples, sources)`, each at zero mean and unit variance."""
    drawn = np.stack([DENSITIES[name](random, samples) for name in densities])
    return ((drawn - drawn.mean(1, keepdims=True)) / drawn.std(1, keepdims=True)).T


def mixed(densities: Sequence[str], samples: int, seed: int) -> Problem:
    """Those sources through a matrix of Gaussian entries."""
    random = np.random.default_rng([seed, samples, len(densities)])
    mixing = random.normal(size=(len(densities), len(densities)))
    return Problem(sources(densities, samples, random) @ mixing.T, mixing)


def named(name: str, seed: int, data: Path | None = None) -> Problem:
    """The real `eeg`, or `CHANNELSxSAMPLES` of alternately Laplacian and uniform sources."""
    if name == "eeg" and data:
        return Problem(np.load(data / "biomed" / "eeg_eeglab_32ch_128hz.npy").astype(float), None)
    channels, samples = map(int, name.split("x"))
    return mixed([("laplace", "uniform")[index % 2] for index in range(channels)], samples, seed)
