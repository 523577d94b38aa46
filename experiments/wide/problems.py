"""Inputs that suit each family of methods, at several sizes."""

from typing import Any

import numpy as np
from scipy.signal import lfilter

import jaxbss
from jaxbss.methods.bayesian.recipes import DriftingMethod
from jaxbss.methods.instantaneous.base import InstantaneousMethod
from jaxbss.sweep import Case, SceneKind

SIZES = ("small", "usual", "long", "wide")
# Channels and samples, for each of those.
_SHAPES = {
    "matrix": ((3, 900), (6, 30_000), (6, 300_000), (60, 30_000)),
    "drifting": ((2, 90), (2, 700), (2, 7000), (5, 700)),
    "room": ((2, 19_000), (2, 90_000), (2, 900_000), (6, 90_000)),
}
_RATE, _TAPS = 16_000, 24


class Problem(SceneKind):
    """Sources that differ in shape, colour and loudness over time, or talkers through filters."""

    family: str
    size: str

    def draw(self, seed: int) -> Case:
        count, samples = _SHAPES[self.family][SIZES.index(self.size)]
        random = np.random.default_rng([seed, count])
        taps = _TAPS if self.family == "room" else 1
        filters = random.normal(size=(count, count, taps)) * np.exp(-np.arange(taps) / 8)
        filters *= 0.5 / np.sqrt((filters**2).sum((1, 2), keepdims=True))
        filters[range(count), range(count), 0] = 1
        if self.family == "room":
            talkers = jaxbss.scenes.synthetic_talkers(count, samples, _RATE, random)
            scene = jaxbss.scenes.convolutive(talkers, filters, noise_db=-45, seed=random)
            return Case(np.float32(scene.with_peak(0.5).mixture), scene.references, _RATE)
        sources = random.laplace(size=(count, samples))
        if self.family == "matrix":
            spreads = np.linspace(0.1, 0.6, count)[:, None]
            sources *= random.lognormal(0, spreads, (count, samples // 100)).repeat(100, 1)
            poles = random.permutation(np.linspace(-0.7, 0.7, count))
            sources = np.array([*map(lambda p, s: lfilter([1], [1, -p], s), poles, sources)])
        return Case(np.float32(sources.T @ filters[..., 0].T), sources.T)


def family_of(method: Any) -> str:
    """Which inputs suit a method object."""
    if isinstance(method, DriftingMethod):
        return "drifting"
    plain = isinstance(method, InstantaneousMethod | jaxbss.EASI | jaxbss.HeraultJutten)
    return "matrix" if plain else "room"
