"""Methods that tell sources apart by their spectra, from covariances at several lags."""

import dataclasses
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.diagonality import autoregressive_likelihood, transformed
from jaxbss.costs.relative import White
from jaxbss.dsp.chunks import lagged_sums
from jaxbss.dsp.matrices import eigenvectors
from jaxbss.errors import InputError
from jaxbss.methods.base import Shape
from jaxbss.methods.instantaneous.base import (
    Fit,
    InstantaneousMethod,
    Whitened,
    unit_rows,
)
from jaxbss.methods.instantaneous.identifiability import alike, squared_distances
from jaxbss.pytree import pytree
from jaxbss.settings import Setting
from jaxbss.solvers.diagonaliser import STRETCHING, diagonalise, first_rotation
from jaxbss.solvers.loop import closed_form

LAG = Setting(int, "The lag, in samples, at which the sources' correlations differ.", 1, 100_000)
LAGS = Setting(int, "Use every lag up to this many samples.", 1, 1024)
ORDER = Setting(int, "The order of each source's autoregression.", 1, 256)

SAME_SPECTRA = "two or more of them have about the same spectrum"
_USUAL_LAGS, _USUAL_ORDER, _SAMPLES_PER_LAG = 20, 10, 4


@pytree
class AMUSE(InstantaneousMethod):
    """One eigendecomposition of a lagged covariance, for sources whose spectra differ.

    Tong, Soon, Huang and Liu, "AMUSE: a new blind identification algorithm", ISCAS 1990, and
    Molgedey and Schuster, Physical Review Letters, 1994.
    """

    name: ClassVar[str] = "amuse"
    assumption: ClassVar[str] = "two or more of them have about the same correlation at this lag"

    lag: int = LAG.field(1)

    def resolve(self, shape: Shape) -> Self:
        _reach("lag", self.lag, 1, shape)
        return super().resolve(shape)

    def fit(self, problem: Whitened) -> Fit:
        lagged = _covariances(problem.white, range(self.lag, self.lag + 1))
        rotation = eigenvectors(lagged[:, 0])
        cost = -(transformed(lagged, rotation)[1] ** 2).sum()
        return Fit(rotation, closed_form(cost), _same_spectra(problem.white, lagged, rotation))


@pytree
class SOBI(InstantaneousMethod):
    """Joint diagonalisation of lagged covariances, for sources whose spectra differ.

    Belouchrani, Abed-Meraim, Cardoso and Moulines, "A blind source separation technique using
    second-order statistics", IEEE Trans. Signal Processing, 1997.
    """

    name: ClassVar[str] = "sobi"
    assumption: ClassVar[str] = SAME_SPECTRA

    lags: int | None = LAGS.field(None)

    def resolve(self, shape: Shape) -> Self:
        lags = _reach("lags", self.lags, _USUAL_LAGS, shape)
        return dataclasses.replace(super().resolve(shape), lags=lags)

    def fit(self, problem: Whitened) -> Fit:
        lagged = _covariances(problem.white, range(1, 1 + (self.lags or 0)))
        rotation, history = diagonalise(
            lagged, lambda: problem.start(True, first_rotation(lagged)), **self.limits(problem)
        )
        return Fit(rotation, history, _same_spectra(problem.white, lagged, rotation))


@pytree
class ARLikelihood(InstantaneousMethod):
    """Maximum likelihood for Gaussian autoregressive sources: the best use of their spectra.

    Pham and Garat, "Blind separation of mixture of independent sources through a quasi-maximum
    likelihood approach", IEEE Trans. Signal Processing, 1997.
    """

    name: ClassVar[str] = "ar-likelihood"
    assumption: ClassVar[str] = SAME_SPECTRA

    order: int | None = ORDER.field(None)

    def resolve(self, shape: Shape) -> Self:
        order = _reach("order", self.order, _USUAL_ORDER, shape)
        return dataclasses.replace(super().resolve(shape), order=order)

    def fit(self, problem: Whitened) -> Fit:
        lagged = _covariances(problem.white, range(1 + (self.order or 0)))
        unmixing, history = STRETCHING.optimum(
            autoregressive_likelihood,
            lagged,
            lambda: problem.start(False, first_rotation(lagged)),
            **self.limits(problem),
        )
        return Fit(unmixing, history, _same_spectra(problem.white, lagged[:, 1:], unmixing))


def _reach(name: str, given: int | None, usual: int, shape: Shape) -> int:
    """The longest lag: the one `given`, if the input is long enough for it, or else the `usual`."""
    most = max(shape.samples // _SAMPLES_PER_LAG, 1)
    if given is not None and given > most:
        raise InputError(f"{name} can be at most {most} for {shape.samples} samples, not {given}.")
    return given or min(usual, most)


def _covariances(white: White, lags: range) -> Array:
    """The symmetric parts of the lagged covariances, `(channels, lags, channels)`."""
    sums = lagged_sums(white.signals, lags).swapaxes(0, 1)
    return (sums + sums.T) / (2 * white.samples)


def _same_spectra(white: White, lagged: Array, unmixing: Array) -> Array:
    """Which outputs' autocorrelations are within Bartlett's sampling error of another's."""
    profiles = transformed(*jax.lax.stop_gradient((lagged, unit_rows(unmixing))))[1]
    first = jnp.minimum(profiles[:, :1] ** 2, 0.9999)
    # Each lag's error is as for a first-order autoregression, and is shared with its neighbours.
    lags, memory = jnp.arange(1, profiles.shape[1] + 1), (1 + first) / (1 - first)
    variances = (memory * (1 - first**lags) - 2 * lags * first**lags).mean(1) / white.samples
    distances = squared_distances(profiles) / (variances + variances[:, None] + 1e-12)
    shared = jnp.minimum(jnp.minimum(memory, memory.T), len(lags))
    return alike(distances / shared, len(lags) / shared)
