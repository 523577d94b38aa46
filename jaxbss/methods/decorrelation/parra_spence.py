"""Output decorrelation in the frequency domain."""

import dataclasses
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.costs import statistics
from jaxbss.costs.block_likelihood import BlockLikelihood
from jaxbss.costs.decorrelation import Correlations
from jaxbss.dsp import fir, small
from jaxbss.dsp.sensors import two_are_steady
from jaxbss.dsp.stft import nearest_window
from jaxbss.errors import InputError
from jaxbss.memory import check_memory
from jaxbss.methods.base import Shape, check_window
from jaxbss.methods.convolutive import Problem
from jaxbss.methods.envelopes import follow_envelopes, responses_of
from jaxbss.methods.filters import FilterMethod, unit_diagonal
from jaxbss.methods.spectral.base import CHANGING_LEVELS, usual_window
from jaxbss.pytree import pytree
from jaxbss.separators.base import Separator
from jaxbss.separators.fir import FIRSeparator
from jaxbss.settings import Setting
from jaxbss.solvers.constraints import FixedTaps
from jaxbss.solvers.loop import ITERATIONS, History
from jaxbss.solvers.squares import SOLVERS, Objective, descend

TOLERANCE = Setting(
    float, "Stop when the gradient is this share of its first size; 0 runs every iteration.", 0
)
WEIGHTING = Setting(
    str,
    "optimal starts from aligned frequencies and weighs by their outputs; none is the paper's.",
    choices=("optimal", "none"),
)

_WINDOW_PER_TAP, _TAPS_PER_DELAY = 2, 4
_QUIET = 1e-3  # powers below this share of their mean are not told apart
_SMALL_DIAGONAL = 1e-2


@pytree
class ParraSpence(FilterMethod):
    """Decorrelates several blocks at every frequency, with long FIR filters.

    Filters shorter than the window tie the frequencies together, which keeps the sources in
    one order. Parra and Spence, "Convolutive blind separation of non-stationary sources", IEEE
    Transactions on Speech and Audio Processing, 2000.
    """

    name: ClassVar[str] = "parra-spence"
    assumption: ClassVar[str] = CHANGING_LEVELS

    iterations: int = ITERATIONS.field(1000)
    tolerance: float | Array = TOLERANCE.field(0.1)
    window: int | None = statistics.WINDOW.field(None)
    taps: int | None = statistics.TAPS.field(None)
    blocks: int = statistics.BLOCKS.field(32)
    weighting: str = WEIGHTING.field("optimal")
    noise: Any = statistics.NOISE.field(None)

    def check_size(self, shape: Shape) -> None:
        super().check_size(shape)
        statistics.check_noise_channels(self.noise, shape.channels)

    def check_values(self, columns: Any) -> None:
        statistics.check_noise_level(self.noise, columns)

    def resolve(self, shape: Shape) -> Self:
        if max(shape.sources, 2) < shape.channels:
            raise InputError(
                f"parra-spence needs a source for each of the {shape.channels} channels, and would "
                f"split the {shape.sources} among them. Give it fewer channels, or use ilrma."
            )
        window = self.window or (
            nearest_window(4 * self.taps) if self.taps else usual_window(shape)
        )
        taps = self.taps or window // _WINDOW_PER_TAP
        check_window(window, shape.samples)
        if 2 * taps > window:
            raise InputError(f"taps must be at most half the window of {window}, not {taps}.")
        statistics.check_noise_length(self.noise, taps)
        check_memory(40.0 * self.blocks * window * shape.channels**2, "Use fewer blocks.")
        return dataclasses.replace(self, window=window, taps=taps)

    def fit(self, problem: Problem) -> tuple[Separator, History]:
        assert self.window is not None and self.taps is not None, "resolve() comes first"
        taps, delay = self.taps, self.taps // _TAPS_PER_DELAY
        likelihood = BlockLikelihood.of(problem.signals, problem.kept, self.window, self.blocks)
        first = self.first_filters(problem, taps, delay)
        noisy = Correlations(spectra=likelihood.spectra(), weights=None, taps=taps, lags=None)
        if self.weighting == "optimal":
            if problem.initial is None:
                first = _aligned(likelihood, first, delay)
            weights = _output_weights(likelihood, noisy, first)
        else:
            level = jnp.sqrt(small.power(noisy.spectra).sum((0, 1, 2)) + 1e-24)
            weights = 1 / (level + _QUIET * level.mean())
        spectra = noisy.spectra
        if self.noise is not None:
            by_lag = statistics.noise_correlations(self.noise, problem.raw_project, taps - 1)
            spectra -= fir.response(by_lag, self.window, 1 - taps)
        weights *= jnp.sqrt(likelihood.shares / spectra.shape[-1])[:, None, None]
        objective = Objective(
            correlations=dataclasses.replace(noisy, spectra=spectra, weights=weights),
            constraint=FixedTaps(whole=True, delay=delay),
        )
        filters, history = descend(
            SOLVERS["cg"],
            objective,
            first,
            iterations=self.iterations,
            tolerance=self.tolerance,
            progress=problem.progress,
        )
        filters = unit_diagonal(filters, problem, delay)
        return FIRSeparator.of(filters, problem.signals, delay), history

    def is_ambiguous(
        self, separator: Separator, signals: Array, components: Array, kept: Array
    ) -> Array:
        return two_are_steady(components, kept)


def _aligned(likelihood: BlockLikelihood, identity: Array, delay: int) -> Array:
    """Filters with a unit diagonal that separate as `follow_envelopes` does."""
    unmixing = responses_of(likelihood, follow_envelopes(likelihood, identity)[0]).unmixing
    own, whole = jnp.diagonal(unmixing).T, small.squared_norm(unmixing)
    unmixing *= (own.conj() / (small.power(own) + _SMALL_DIAGONAL * whole))[:, None]
    cross = fir.lags_of(unmixing, -delay, identity.shape[-1])
    return jnp.where(np.eye(len(cross), dtype=bool)[..., None], identity, cross)


def _output_weights(likelihood: BlockLikelihood, noisy: Correlations, filters: Array) -> Array:
    """`(blocks, pairs, bins)`: the reciprocal of the scatter that each cross-spectrum has."""
    powers = jnp.abs(noisy.between(filters, filters).real)
    powers += _QUIET * likelihood.mean(powers) + 1e-12
    left, right = np.triu_indices(len(filters), 1)
    weights = jax.lax.rsqrt(powers[:, left]) * jax.lax.rsqrt(powers[:, right])
    # Rescaled so that the cost curves alike in every bin, which the solver needs to converge soon.
    own = jnp.abs(jnp.diagonal(noisy.spectra, axis1=1, axis2=2).real).swapaxes(1, 2)
    bend = powers[:, left] * own[:, left] + powers[:, right] * own[:, right]
    return weights * jax.lax.rsqrt(likelihood.mean(weights * bend * weights + 1e-12))
