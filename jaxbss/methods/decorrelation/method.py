"""Output decorrelation in the time domain: its settings, and which pipeline they choose."""

import dataclasses
import math
from typing import Any, ClassVar, Self

import jax.numpy as jnp
from jax import Array

from jaxbss.costs import statistics
from jaxbss.dsp.stft import nearest_window
from jaxbss.errors import InputError
from jaxbss.memory import check_memory
from jaxbss.methods.base import Shape, check_window
from jaxbss.methods.convolutive import Problem
from jaxbss.methods.decorrelation import identifiability, least_squares, likelihood
from jaxbss.methods.filters import FilterMethod, unit_diagonal, unit_rows
from jaxbss.pytree import pytree
from jaxbss.separators.base import Separator
from jaxbss.separators.fir import FIRSeparator
from jaxbss.settings import Setting, plug_in
from jaxbss.solvers.loop import ITERATIONS, History
from jaxbss.solvers.optimisers import lbfgs

WEIGHTING = Setting(
    str,
    "How cross-correlations count: likelihood is the best, and none is the thesis's.",
    choices=("likelihood", "optimal", "prewhitened", "none"),
)
CONSTRAINT = Setting(
    str,
    "What is held in each row: its own filter, that filter's first tap, its power or its norm.",
    choices=("diagonal", "extended", "power", "norm"),
)
COST = Setting(
    object,
    "Your own cost, in place of the sum of squares.",
    other=plug_in("a function from the outputs' (blocks, pairs, lags) correlations to a number"),
)
STARTS = Setting(int, "One more than the number of random starts to try as well.", 1, 256)
TOLERANCE = Setting(
    float,
    "Stop when the gradient is this share of its first size, or the likelihood has this little "
    "left to gain per tap; 0 runs every iteration.",
    0,
)

MOST_PARAMETERS = 8192
_USUAL_TAPS, _USUAL_PARAMETERS, _AMPLE_PARAMETERS, _SAMPLES_PER_PARAMETER = 32, 256, 2048, 40
_USUAL_WINDOW, _WINDOWS_PER_INPUT = 512, 16
_SHORT_BLOCK, _MOST_SHORT_BLOCKS = 384, 256
_LONG_BLOCK, _MOST_LONG_BLOCKS = 2048, 16
_WEIGHTED_LAGS = 12  # once weighted, more lags help, unless noise makes them shrink the filters


@pytree
class Decorrelation(FilterMethod):
    """Short FIR filters from second-order statistics alone: it separates Gaussian sources too.

    By default it maximises a Gaussian likelihood over short blocks, from several starts. Naming a
    solver, a segmentation, or the power or norm constraint runs the thesis's own algorithm, which
    minimises the sum of squared cross-correlations (chapters 4 to 6; see docs/decorrelation.md).
    """

    name: ClassVar[str] = "decorrelation"
    assumption: ClassVar[str] = (
        "they must differ in spectrum or change over time, and two or more are steady, and too "
        "alike for filters this free"
    )

    iterations: int = ITERATIONS.field(500)
    tolerance: float | Array = TOLERANCE.field(2e-6)
    taps: int | None = statistics.TAPS.field(None)
    lags: int | None = statistics.LAGS.field(None)
    blocks: int | None = statistics.BLOCKS.field(None)
    segmentation: str = statistics.SEGMENTATION.field("equal")
    window: int | None = statistics.WINDOW.field(None)
    constraint: str | None = CONSTRAINT.field(None)
    solver: Any = least_squares.SOLVER.field(None)
    weighting: str | None = WEIGHTING.field(None)
    starts: int = STARTS.field(1)
    noise: Any = statistics.NOISE.field(None)
    cost: Any = COST.field(None)

    def check_size(self, shape: Shape) -> None:
        super().check_size(shape)
        statistics.check_noise_channels(self.noise, shape.channels)
        if self.taps and (parameters := self.taps * shape.channels**2) > MOST_PARAMETERS:
            raise InputError(
                f"{shape.channels} x {shape.channels} filters of {self.taps} taps are "
                f"{parameters} numbers, over the limit of {MOST_PARAMETERS}. For filters this "
                "long, use parra-spence or multiscale."
            )

    def check_values(self, columns: Any) -> None:
        statistics.check_noise_level(self.noise, columns)

    @property
    def has_users_steps(self) -> bool:
        return not isinstance(self.solver, str | None)

    def resolve(self, shape: Shape) -> Self:
        samples, channels, weighting = shape.samples, shape.channels, self._weighting()
        parameters = min(max(_USUAL_PARAMETERS, _USUAL_TAPS * channels**2), _AMPLE_PARAMETERS)
        taps = self.taps or _power_of_two(
            min(parameters, samples / _SAMPLES_PER_PARAMETER) / channels**2
        )
        lags = self.lags
        if lags is None:
            wider = weighting == "optimal" and self.noise is None
            lags = least_squares.usual_lags(taps) + wider * _WEIGHTED_LAGS
        window = self.window or nearest_window(
            max(min(max(_USUAL_WINDOW, 16 * taps), samples / _WINDOWS_PER_INPUT), 6 * taps)
        )
        reach = least_squares.reach(weighting, taps, lags)
        blocks = self.blocks or self._usual_blocks(samples, weighting, window, reach)
        constraint, solver = self.constraint, self._solver()
        if weighting == "likelihood":
            statistics.check_reach(samples, 1, reach, None)
            if window < 4 * taps:
                raise InputError(f"window must be at least 4 x taps = {4 * taps}, not {window}.")
            needed = 16.0 * blocks * window * channels**3
        else:
            frame = None if self.segmentation == "equal" else window
            statistics.check_reach(samples, blocks, reach, frame)
            constraint, solver = least_squares.usual_choices(constraint, solver, channels)
            needed = least_squares.working_bytes(channels, taps, reach, blocks, solver, weighting)
        check_window(window, samples)
        check_memory(needed, "Use fewer taps, lags or blocks.")
        statistics.check_noise_length(self.noise, reach)
        return dataclasses.replace(
            self,
            taps=taps,
            lags=lags,
            blocks=blocks,
            window=window,
            constraint=constraint,
            solver=solver,
            weighting=weighting,
        )

    def fit(self, problem: Problem) -> tuple[Separator, History]:
        assert self.taps is not None, "resolve() comes first"
        plan = least_squares.Plan(*(getattr(self, name) for name in least_squares.Plan._fields))
        pipeline = likelihood if self.weighting == "likelihood" else least_squares
        filters, history = pipeline.fit(plan, problem, self.first_filters(problem, self.taps))
        # The fit saw channels of unit variance. Make the constraint hold in the input's units.
        if self.constraint == "power":
            filters /= problem.gain
        elif self.constraint == "norm":
            raw = jnp.einsum("okt,kc->oct", filters, problem.project)
            filters /= (raw * unit_rows(raw)).sum((1, 2), keepdims=True) + 1e-30
        else:
            filters = unit_diagonal(filters, problem)
        return FIRSeparator.of(filters, problem.signals), history

    def is_ambiguous(
        self, separator: Separator, signals: Array, components: Array, kept: Array
    ) -> Array:
        assert isinstance(separator, FIRSeparator)
        return identifiability.is_ambiguous(
            separator, signals, kept, self.weighting == "likelihood"
        )

    def _solver(self) -> Any:
        if self.cost and isinstance(self.solver, str):
            raise InputError(
                f"solver={self.solver!r} needs a sum of squares. For your own cost, leave it out "
                "or give an optax optimiser."
            )
        return self.solver or (self.cost and lbfgs())

    def _weighting(self) -> str:
        """The weighting that was asked for, or else the best that suits the other settings."""
        thesis = {
            "solver": self.solver is not None,
            "cost": self.cost is not None,
            "segmentation": self.segmentation != "equal",
            "constraint": self.constraint in ("power", "norm"),
        }
        if self.weighting is None:
            if any(thesis.values()):
                return "none"
            return "likelihood" if self.noise is None else "optimal"
        for name, given in (thesis | {"noise": self.noise is not None}).items():
            if given and self.weighting == "likelihood":
                raise InputError(
                    f"weighting='likelihood' cannot use this {name}. Leave out one of the two."
                )
        return self.weighting

    def _usual_blocks(self, samples: int, weighting: str, window: int, reach: int) -> int:
        if weighting == "likelihood":
            return _power_of_two(min(samples / max(_SHORT_BLOCK, window / 2), _MOST_SHORT_BLOCKS))
        if self.segmentation != "equal":
            return _MOST_LONG_BLOCKS
        if weighting == "none":
            return 1
        shortest = max(_LONG_BLOCK * (2 if weighting == "optimal" else 0.5), 8 * reach)
        return _power_of_two(min(samples / shortest, _MOST_LONG_BLOCKS))


def _power_of_two(count: float) -> int:
    """The nearest, so that inputs of a similar length share a compilation."""
    return 2 ** max(round(math.log2(count)), 0)
