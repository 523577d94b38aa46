"""Natural-gradient deconvolution, with and without linear prediction: their settings."""

import dataclasses
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs import contrasts, ggd
from jaxbss.costs.statistics import TAPS
from jaxbss.dsp import fir
from jaxbss.dsp.stft import nearest_window
from jaxbss.errors import InputError
from jaxbss.methods.base import Shape
from jaxbss.methods.convolutive import Problem
from jaxbss.methods.deconvolution import fitting
from jaxbss.methods.filters import FilterMethod
from jaxbss.pytree import pytree
from jaxbss.separators.base import Separator
from jaxbss.separators.fir import FIRSeparator
from jaxbss.settings import Setting
from jaxbss.solvers.loop import ITERATIONS, TOLERANCE, History
from jaxbss.solvers.natural import Density
from jaxbss.solvers.optimisers import OPTIMISER

SOLVER = Setting(
    str,
    "batch needs no step size; block is the paper's rule.",
    choices=("batch", "block"),
    other=OPTIMISER,
)
SCORE = Setting(
    str,
    "Keep the shape fixed, or estimate each source's.",
    choices=("fixed", "adaptive"),
    other=contrasts.SCORE,
)
STEP = Setting(float, "The step size of the block rule.", 0, 1)
START = Setting(
    str,
    "Try several starts and keep the likeliest, or only the paper's.",
    choices=("best", "identity"),
)
ORDER = Setting(int, "The order of linear prediction.", 1, 64)
PREDICTOR = Setting(
    str, "A predictor for each channel, or one for all.", choices=("each", "shared")
)

_MOST_USUAL_TAPS, _SAMPLES_PER_TAP, _LEAST_SAMPLES_PER_TAP = 4096, 160, 8
# The batch rule judges the whole fall in cost that is to come, and optax only the last.
_TOLERANCES, _OPTAX_TOLERANCE = {"batch": 1.5e-3, "block": 0.0}, 1e-6
_PAPERS_PASSES = 30
_GAUSSIAN = 1.7, 2.4  # estimated shapes that cannot be told from 2


@pytree
class NGA(FilterMethod):
    """Natural-gradient deconvolution of non-Gaussian sources, with two-sided FIR filters.

    Amari et al., "Multichannel blind deconvolution and equalization using the natural gradient",
    SPAWC 1997. With solver="block" it is the plain NGA of Kokkinakis and Nandi's paper.
    """

    name: ClassVar[str] = "nga"
    assumption: ClassVar[str] = (
        "they must be non-Gaussian as its score is, and two or more are not (try score='adaptive' "
        "for flat distributions, or decorrelation for Gaussian sources)"
    )

    iterations: int = ITERATIONS.field(None)
    tolerance: float | Array = TOLERANCE.field(None)
    taps: int | None = TAPS.field(None)
    shape: float | Array = ggd.SHAPE.field(1.0)
    score: Any = SCORE.field("fixed")
    solver: Any = SOLVER.field("batch")
    step: float | Array = STEP.field(1e-3)
    start: str | None = START.field(None)

    @property
    def has_users_steps(self) -> bool:
        return self.solver != "batch"

    def resolve(self, shape: Shape) -> Self:
        paper = self.solver == "block"
        taps = self.taps or min(_MOST_USUAL_TAPS, nearest_window(shape.samples / _SAMPLES_PER_TAP))
        if paper and taps % 4:
            raise InputError(f"For the block rule, taps must be a multiple of 4, not {taps}.")
        if shape.samples < _LEAST_SAMPLES_PER_TAP * taps:
            raise InputError(
                f"The input is too short for {taps} taps: {shape.samples} samples, where they need "
                f"{_LEAST_SAMPLES_PER_TAP * taps}."
            )
        usual = _TOLERANCES.get(self.solver, _OPTAX_TOLERANCE)
        return dataclasses.replace(
            self,
            taps=taps,
            iterations=self.iterations or (_PAPERS_PASSES if paper else 1000),
            tolerance=usual if self.tolerance is None else self.tolerance,
            start=self.start or ("identity" if paper else "best"),
        )

    def prediction(self) -> fitting.Prediction:
        """How the first outputs are whitened."""
        return fitting.Prediction(0, False)

    def fit(self, problem: Problem) -> tuple[Separator, History]:
        assert self.taps is not None, "resolve() comes first"
        plan = fitting.Plan(
            self.iterations,
            self.tolerance,
            self.shape,
            Density(self.score == "adaptive", self.score if callable(self.score) else None),
            self.solver,
            self.step,
            self.start == "best",
            self.prediction(),
        )
        delay = self.taps // 2
        filters, history = fitting.fit(plan, problem, self.first_filters(problem, self.taps, delay))
        return FIRSeparator.of(filters / problem.gain, problem.signals, delay), history

    def is_ambiguous(
        self, separator: Separator, signals: Array, components: Array, kept: Array
    ) -> Array:
        assert isinstance(separator, FIRSeparator)
        outputs = fir.convolve(separator.unmixing, separator.project @ signals, separator.delay)
        weights = kept.astype(outputs.dtype) / jnp.maximum(kept.sum(), 1)
        shapes = ggd.estimate_shape(jax.lax.stop_gradient(outputs), weights)
        flat = (self.score != "fixed") | (self.shape > 2)
        spiky = (self.score != "fixed") | (self.shape < 2)
        suited = (spiky & (shapes < _GAUSSIAN[0])) | (flat & (shapes > _GAUSSIAN[1]))
        return (~suited).sum() >= 2


@pytree
class NGALP(NGA):
    """Natural-gradient deconvolution of what linear prediction leaves: it suits speech.

    The residuals are whiter and spikier than speech, so they separate better. The predictors are
    folded into the filters, since they do not commute with the mixing. Kokkinakis and Nandi,
    "Optimal blind separation of convolutive audio mixtures without temporal constraints".
    """

    name: ClassVar[str] = "nga-lp"

    shape: float | Array = ggd.SHAPE.field(0.7)
    order: int = ORDER.field(9)
    predictor: str = PREDICTOR.field("each")

    def prediction(self) -> fitting.Prediction:
        assert self.taps is not None, "resolve() comes first"
        return fitting.Prediction(min(self.order, (self.taps - 1) // 2), self.predictor == "shared")
