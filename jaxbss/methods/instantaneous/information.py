"""ICA by the mutual information itself, with no assumed density."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.estimators import GAUSSIAN_ENTROPY, Smoothing
from jaxbss.costs.independence import cumulant_contrast, entropies, kernel_information
from jaxbss.methods.instantaneous.base import (
    GRADIENT_TOLERANCE,
    Fit,
    InstantaneousMethod,
    Whitened,
    unit_rows,
)
from jaxbss.methods.instantaneous.identifiability import NON_GAUSSIAN, gaussian
from jaxbss.pytree import pytree
from jaxbss.solvers.diagonaliser import STRETCHING, TURNING
from jaxbss.solvers.pair_search import search_pairs

_ROUGH_STEPS, _ROUGH_TOLERANCE = 50, 1e-3
_SEARCHED_SAMPLES = 2048


@pytree
class MutualInformation(InstantaneousMethod):
    """ICA that learns each source's density, for skewed, multimodal or nearly Gaussian sources.

    Pham, "Fast algorithms for mutual information based independent component analysis", IEEE
    Trans. Signal Processing, 2004. It starts from `comon` and a search over each pair's angle.
    """

    name: ClassVar[str] = "mutual-information"
    assumption: ClassVar[str] = NON_GAUSSIAN
    most_sources: ClassVar[int] = 256

    tolerance: float | Array = GRADIENT_TOLERANCE.field(1e-4)

    def fit(self, problem: Whitened) -> Fit:
        white, smoothing = problem.white, Smoothing.standard()

        def start() -> Array:
            rows, steps = problem.start(False), min(_ROUGH_STEPS, self.iterations)
            if problem.initial is not None:
                return rows
            rows, _ = TURNING.minimise(
                cumulant_contrast, white, rows, iterations=steps, tolerance=_ROUGH_TOLERANCE
            )
            return search_pairs(white.thinned(_SEARCHED_SAMPLES), smoothing, rows)

        unmixing, history = STRETCHING.optimum(
            kernel_information, (white, smoothing.for_slopes()), start, **self.limits(problem)
        )
        negentropies = GAUSSIAN_ENTROPY - entropies(white, smoothing, unit_rows(unmixing))
        departures = jnp.sqrt(jnp.maximum(jax.lax.stop_gradient(negentropies), 0))
        return Fit(unmixing, history, gaussian(white, unmixing, skew=True, departures=departures))
