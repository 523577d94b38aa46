"""Independent samples from named densities."""

from collections.abc import Callable, Iterable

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


def independent_sources(densities: Iterable[str], samples: int, random: Generator) -> np.ndarray:
    """`(samples, sources)`, each at zero mean and unit variance."""
    drawn = np.stack([DENSITIES[name](random, samples) for name in densities])
    drawn -= drawn.mean(1, keepdims=True)
    return (drawn / np.sqrt((drawn**2).mean(1, keepdims=True))).T
