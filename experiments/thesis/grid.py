"""The scenes, algorithm and scores of the thesis's configs, `configs/thesis-*.yaml`."""

from typing import Any

import numpy as np

from experiments.thesis import fits, scenes
from jaxbss.scenes import Scene
from jaxbss.sweep import Case, Found, Location, SceneKind


class Autoregressive(SceneKind):
    """The scene of Table 4.2."""

    angle: float = 0.3
    samples: int = 5000

    def draw(self, seed: int) -> Case:
        return as_case(scenes.autoregressive(np.random.default_rng(seed), self.angle, self.samples))


class VoiceAndMusic(SceneKind):
    """Through fifth-order taps uniform in ±0.5."""

    data: Location | None = None

    def draw(self, seed: int) -> Case:
        return as_case(scenes.audio(self.data, np.random.default_rng(seed), "sm", 6, 0.5))


def as_case(scene: Scene) -> Case:
    """`scene`, for a sweep."""
    return Case(scene.mixture, scene.references, truth=scene)


def algorithm(case: Case, seed: int, taps: int, lags: int, solver: str) -> Found:
    """The thesis's own, whose outputs are not projected back."""
    filters = fits.thesis(taps, lags, solver)(case.truth)
    return Found(fits.outputs(filters, case.mixture), details=filters)


def quality(result: Any, case: Case) -> dict[str, float]:
    """The thesis's measure in dB, for each source and their mean."""
    filters = result.details if isinstance(result, Found) else result.separator.filters
    first, second = fits.quality(filters, case.truth)
    return {"quality_1": first, "quality_2": second, "quality": (first + second) / 2}
