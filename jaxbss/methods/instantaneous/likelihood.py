"""Methods that fit independent samples with a fixed density, or the better of two."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs import contrasts
from jaxbss.costs.contrasts import CONTRASTS, LOGISTIC, Contrast
from jaxbss.costs.independence import likelihood, supplied
from jaxbss.costs.relative import Local, White
from jaxbss.dsp.chunks import products
from jaxbss.dsp.matrices import orthonormalise
from jaxbss.errors import InputError
from jaxbss.methods.base import Shape
from jaxbss.methods.instantaneous.base import (
    GRADIENT_TOLERANCE,
    Fit,
    InstantaneousMethod,
    Whitened,
    unit_rows,
)
from jaxbss.methods.instantaneous.identifiability import NON_GAUSSIAN, gaussian
from jaxbss.pytree import pytree
from jaxbss.settings import Setting, plug_in
from jaxbss.solvers import fixed_point
from jaxbss.solvers.loop import TOLERANCE
from jaxbss.solvers.quasi_newton import QuasiNewton

CONTRAST = Setting(str, "The measure of non-Gaussianity.", choices=tuple(CONTRASTS))
EXTENDED = Setting(bool, "Also find sub-Gaussian sources, such as mains hum.")
MEMORY = Setting(int, "Past steps that L-BFGS keeps; 0 is steepest descent.", 0, 100)
ORTHOGONAL = Setting(bool, "Keep the sources exactly uncorrelated, as FastICA does.")
ALGORITHM = Setting(str, "Find the sources at once, or in turn.", choices=("parallel", "deflation"))
TURN = TOLERANCE._replace(summary="Stop when 1 - |cos| of each row's turn is less; 0 runs on.")
GRADIENT = Setting(
    str,
    "How the gradient is scaled: by the Fisher information, the matrix, or not.",
    choices=("fisher", "natural", "plain"),
)
PRIOR = Setting(
    str,
    "A prior on the mixing matrix.",
    choices=("flat",),
    other=plug_in("a function that gives the log density of a (channels, sources) mixing matrix"),
)
SCORE = Setting(object, "Your own score function.", other=contrasts.SCORE)
COST = Setting(
    object,
    "Your own cost, in place of the likelihood.",
    other=plug_in("a function from the (samples, sources) outputs to a number"),
)

_ROUGH_STEPS, _ROUGH_TOLERANCE = 20, 1e-3
_LOADING = 1e-3
_ROUGH_SAMPLES, _LEAST_THINNED = 400, 2**14


@pytree
class Picard(InstantaneousMethod):
    """Maximum-likelihood ICA by preconditioned L-BFGS; the default for EEG, ECG and tables.

    Ablin, Cardoso and Gramfort, "Faster independent component analysis by preconditioning with
    Hessian approximations", IEEE Trans. Signal Processing, 2018, and "Faster ICA under orthogonal
    constraint", ICASSP 2018.
    """

    name: ClassVar[str] = "picard"
    assumption: ClassVar[str] = NON_GAUSSIAN

    orthogonal: bool = ORTHOGONAL.field(True)
    extended: bool = EXTENDED.field(True)
    memory: int = MEMORY.field(7)
    score: Any = SCORE.field(None)
    cost: Any = COST.field(None)

    @property
    def takes_gaps(self) -> bool:
        return self.cost is None

    def resolve(self, shape: Shape) -> Self:
        if self.score and self.cost:
            raise InputError("A cost takes the place of the score. Give one of the two.")
        return self

    def fit(self, problem: Whitened) -> Fit:
        start = functools.partial(rough_start, self, problem, self.orthogonal)
        if self.cost:
            unmixing, history = QuasiNewton(self.orthogonal, "natural", self.memory).optimum(
                functools.partial(supplied, self.cost), problem.white, start, **self.limits(problem)
            )
            return Fit(unmixing, history, jnp.zeros(len(unmixing), bool))
        # From a rough start the outputs are nearly independent, which saves a product.
        as_published = not self.orthogonal and problem.initial is not None
        measure = functools.partial(
            likelihood,
            _contrast(self.score, CONTRASTS["logcosh"]),
            extended=self.extended,
            orthogonal=self.orthogonal,
            pairwise=as_published,
        )
        unmixing, history = QuasiNewton(
            self.orthogonal, memory=self.memory, as_published=as_published
        ).optimum(
            measure,
            problem.white,
            start,
            **self.limits(problem),
        )
        return Fit(unmixing, history, gaussian(problem.white, unmixing))


@pytree
class FastICA(InstantaneousMethod):
    """The fixed-point algorithm: the fastest ICA where the sources fit the model well.

    Hyvärinen, "Fast and robust fixed-point algorithms for independent component analysis", IEEE
    Trans. Neural Networks, 1999.
    """

    name: ClassVar[str] = "fastica"
    assumption: ClassVar[str] = NON_GAUSSIAN

    tolerance: float | Array = TURN.field(1e-6)
    algorithm: str = ALGORITHM.field("parallel")
    contrast: str = CONTRAST.field("logcosh")
    score: Any = SCORE.field(None)

    def resolve(self, shape: Shape) -> Self:
        if self.score and self.contrast != "logcosh":
            raise InputError("A score takes the place of the contrast. Give one of the two.")
        return self

    def fit(self, problem: Whitened) -> Fit:
        long = problem.white.thinned(_enough(problem.white)) is not problem.white
        unmixing, history = fixed_point.optimum(
            _contrast(self.score, CONTRASTS[self.contrast]),
            problem.white,
            lambda: rough_start(self, problem, True) if long else problem.start(True),
            in_turn=self.algorithm == "deflation",
            **self.limits(problem),
        )
        return Fit(unmixing, history, gaussian(problem.white, unmixing))


@pytree
class Infomax(InstantaneousMethod):
    """Infomax ICA on the whole recording at once, with an optional prior on the mixing.

    Bell and Sejnowski, Neural Computation, 1995. The natural gradient: Amari, Cichocki and Yang,
    NIPS 1995. Extended: Lee, Girolami and Sejnowski, Neural Computation, 1999. The prior: Knuth,
    "A Bayesian approach to source separation", ICA 1999.
    """

    name: ClassVar[str] = "infomax"
    assumption: ClassVar[str] = NON_GAUSSIAN

    tolerance: float | Array = GRADIENT_TOLERANCE.field(1e-4)
    gradient: str = GRADIENT.field("fisher")
    extended: bool = EXTENDED.field(True)
    memory: int = MEMORY.field(7)
    prior: str | Callable[[Array], Array] = PRIOR.field("flat")
    score: Any = SCORE.field(None)

    def fit(self, problem: Whitened) -> Fit:
        contrast = _contrast(self.score, CONTRASTS["logcosh"] if self.extended else LOGISTIC)
        measure = functools.partial(_posterior, contrast, self.extended, self.prior)
        unmixing, history = QuasiNewton(False, self.gradient, self.memory).optimum(
            measure,
            (problem.white, problem.mixing),
            lambda: rough_start(self, problem, False),
            **self.limits(problem),
        )
        unidentified = gaussian(problem.white, unmixing) & (not callable(self.prior))
        return Fit(unmixing, history, unidentified)


def rough_start(method: InstantaneousMethod, problem: Whitened, orthogonal: bool) -> Array:
    """`initial`, or a few FastICA steps from a random rotation, on part of a long recording.

    Far from the optimum those steps are the cheapest, and they pass by spurious minima.
    """
    if problem.initial is not None:
        return problem.start(orthogonal)
    white, part = problem.white, problem.white.thinned(_enough(problem.white))
    limits: dict[str, Any] = {
        "iterations": min(method.iterations, _ROUGH_STEPS),
        "tolerance": _ROUGH_TOLERANCE,
    }
    solve: Any = functools.partial(fixed_point.together, CONTRASTS["logcosh"], **limits)
    if part is white:
        return solve(white, problem.start(True))[0]
    # A part is not quite white, and the steps need it to be.
    unit = jnp.eye(len(part.signals), dtype=part.signals.dtype)
    covariance = part.mean(lambda signals, _: products(signals, signals)) + _LOADING * unit
    whitener = jnp.linalg.inv(jnp.linalg.cholesky(covariance))
    rotation, _ = solve(White.of(whitener @ part.signals, part.kept), problem.start(True))
    return orthonormalise(unit_rows(rotation @ whitener))


def _enough(white: White) -> int:
    """Samples for a rough start."""
    return max(_ROUGH_SAMPLES * len(white.signals), _LEAST_THINNED)


def _contrast(score: Any, otherwise: Contrast) -> Contrast:
    return contrasts.of_score(score) if score else otherwise


def _posterior(
    contrast: Contrast, extended: bool, prior: Any, data: tuple[White, Array], unmixing: Array
) -> Local:
    white, mixing = data
    local = likelihood(
        contrast, white, unmixing, extended=extended, orthogonal=False, pairwise=False
    )
    if not callable(prior):
        return local

    def surprise(rows: Array) -> Array:
        return -prior(mixing @ jnp.linalg.inv(unit_rows(rows))) / white.samples

    cost, gradient = jax.value_and_grad(surprise)(unmixing)
    return local._replace(rest=local.rest + cost, gradient=local.gradient + gradient @ unmixing.T)
