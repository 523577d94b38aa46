"""Fit and score filters as the thesis does."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np

import jaxbss
from jaxbss import metrics, scenes
from jaxbss.dsp import fir
from jaxbss.scenes import Scene
from jaxbss.solvers.constraints import FixedTaps
from jaxbss.solvers.squares import SOLVERS, Objective, Point

Fit = Callable[[Scene], np.ndarray]


def thesis(
    taps: int,
    lags: int,
    solver: str = "alternating",
    constraint: str | None = None,
    iterations: int | None = None,
    **statistics: Any,
) -> Fit:
    """The thesis's algorithm: to convergence, or for exactly `iterations`."""
    limits = {} if iterations is None else {"iterations": iterations, "tolerance": 0}

    def fit(scene: Scene) -> np.ndarray:
        reduced = jaxbss.costs.correlations(scene.mixture, taps=taps, lags=lags, **statistics)
        filters, _ = jaxbss.decorrelate(reduced, solver=solver, constraint=constraint, **limits)
        return np.asarray(filters, float)

    return fit


def default(taps: int, **settings: Any) -> Fit:
    """`separate`, which with no `settings` runs its best pipeline."""

    def fit(scene: Scene) -> np.ndarray:
        result = jaxbss.separate(scene.mixture, "decorrelation", taps=taps, **settings)
        return np.asarray(result.separator.filters, float)

    return fit


def path(scene: Scene, taps: int, lags: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The 2 x 2 filters and the cost, at the start and after each step of BFGS."""
    reduced = jaxbss.costs.correlations(scene.mixture, taps=taps, lags=lags)
    objective = Objective(correlations=reduced, constraint=FixedTaps(whole=True, delay=0))
    solver, first = SOLVERS["bfgs"], fir.identity(2, taps, reduced.spectra.real)

    def advance(point: Point, _: None) -> tuple[Point, tuple[jax.Array, jax.Array]]:
        filters, memory = solver.step(objective, point)
        return Point(filters, *objective.slope(filters), memory), (point.filters, point.cost)

    start = Point(first, *objective.slope(first), solver.start(objective, first))
    return jax.device_get(jax.lax.scan(advance, start, length=steps + 1)[1])


def in_order(filters: np.ndarray) -> np.ndarray:
    """2 x 2 filters with their rows as in the thesis, and not loudest first."""
    own, other = np.abs(filters[0, :, 1:]).sum(1)
    return filters if own < other else filters[::-1]


def outputs(filters: np.ndarray, x: np.ndarray) -> np.ndarray:
    """`(samples, channels)` through `filters`."""
    return scenes.convolutive(x, filters).mixture


def overall(filters: np.ndarray, scene: Scene) -> np.ndarray:
    """The system from the sources to the outputs, `(outputs, sources, taps)`."""
    padded = np.pad(scene.filters, ((0, 0), (0, 0), (0, filters.shape[-1] - 1)))
    return np.stack([outputs(filters, column.T).T for column in padded.swapaxes(0, 1)], 1)


def quality(filters: np.ndarray, scene: Scene) -> np.ndarray:
    """The thesis's measure in dB for each source: wanted over unwanted energy of the taps."""
    return -np.asarray(metrics.isr(filters, scene.filters), float)


def signal_ratio(filters: np.ndarray, scene: Scene) -> np.ndarray:
    """The same ratio for the signals, which unlike `quality` follows the sources' spectra."""
    parts = [outputs(filters, image).std(0) for image in scene.images.swapaxes(0, 1)]
    return -np.asarray(metrics.isr(np.transpose(parts)), float)


def mean_score(
    fit: Fit, draws: Iterable[Scene], score: Callable[..., np.ndarray] = quality
) -> np.ndarray:
    """The mean dB for each source."""
    return np.mean([score(fit(scene), scene) for scene in draws], 0)


def ranked(filters: np.ndarray, scene: Scene) -> np.ndarray:
    """`quality`, best first."""
    return np.sort(quality(filters, scene))[::-1]
