"""Methods that need only the moments of the samples, up to the fourth."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.costs.independence import cumulant_contrast
from jaxbss.costs.relative import White
from jaxbss.dsp.chunks import products
from jaxbss.dsp.matrices import eigenvectors, principal_axes
from jaxbss.methods.instantaneous.base import Fit, InstantaneousMethod, Whitened
from jaxbss.methods.instantaneous.identifiability import (
    NON_GAUSSIAN,
    alike,
    gaussian,
    squared_distances,
)
from jaxbss.pytree import pytree
from jaxbss.signals import peak_normalise
from jaxbss.solvers.diagonaliser import TURNING, diagonalise, first_rotation
from jaxbss.solvers.loop import closed_form


@pytree
class PCA(InstantaneousMethod):
    """Principal components: uncorrelated and in order of variance, but not separated.

    Hotelling, "Analysis of a complex of statistical variables into principal components", 1933.
    """

    name: ClassVar[str] = "pca"
    assumption: ClassVar[str] = "two or more of them have the same variance"
    reduces: ClassVar[bool] = False

    def fit(self, problem: Whitened) -> Fit:
        mixing = peak_normalise(problem.mixing)[0]
        rotation = principal_axes(mixing.T)
        levels = jnp.log(((mixing @ rotation.T) ** 2).sum(0) + 1e-36)
        distances = squared_distances(levels[:, None]) * problem.white.samples / 4
        return Fit(rotation, closed_form(0 * levels[0]), alike(distances, 0.1))


@pytree
class FOBI(InstantaneousMethod):
    """One eigendecomposition of fourth moments, for sources whose kurtoses all differ.

    Cardoso, "Source separation using higher order moments", ICASSP 1989.
    """

    name: ClassVar[str] = "fobi"
    assumption: ClassVar[str] = "two or more of them have about the same kurtosis"

    def fit(self, problem: Whitened) -> Fit:
        white = problem.white
        moments = quadricovariance(white)
        rotation = eigenvectors(moments)
        values = ((rotation @ moments) * rotation).sum(1)

        def squares(signals: Array, _: Array) -> Array:
            powers = (rotation @ signals) ** 2
            return products(powers * (powers.sum(0) - len(powers) - 4) ** 2, powers)

        # The variance of an entry off the diagonal, which is what would turn the pair.
        noise = white.mean(squares) / white.samples
        distances = squared_distances(values[:, None]) / (4 * noise + 1e-30)
        return Fit(rotation, closed_form(-values.var()), alike(distances, 0.1))


@pytree
class Comon(InstantaneousMethod):
    """The rotation that maximises the sources' squared skewness and kurtosis.

    Comon, "Independent component analysis, a new concept?", Signal Processing, 1994.
    """

    name: ClassVar[str] = "comon"
    assumption: ClassVar[str] = NON_GAUSSIAN

    def fit(self, problem: Whitened) -> Fit:
        white = problem.white
        rotation, history = TURNING.optimum(
            cumulant_contrast,
            white,
            lambda: problem.start(True, eigenvectors(quadricovariance(white))),
            **self.limits(problem),
        )
        return Fit(rotation, history, gaussian(white, rotation, skew=True))


@pytree
class JADE(InstantaneousMethod):
    """Joint diagonalisation of all fourth-order cumulants, for up to a few dozen sources.

    Cardoso and Souloumiac, "Blind beamforming for non-Gaussian signals", IEE Proceedings F, 1993.
    """

    name: ClassVar[str] = "jade"
    assumption: ClassVar[str] = NON_GAUSSIAN
    most_sources: ClassVar[int] = 64

    def fit(self, problem: Whitened) -> Fit:
        matrices = cumulant_matrices(problem.white)
        rotation, history = diagonalise(
            matrices, lambda: problem.start(True, first_rotation(matrices)), **self.limits(problem)
        )
        return Fit(rotation, history, gaussian(problem.white, rotation))


def quadricovariance(white: White) -> Array:
    """The mean of `|z|² z zᵀ`."""
    return white.mean(lambda signals, _: products(signals * (signals**2).sum(0), signals))


def cumulant_matrices(white: White) -> Array:
    """The fourth-order cumulants against an orthonormal basis of the symmetric matrices."""
    size = len(white.signals)
    first, second = np.triu_indices(size)
    same = first == second

    def sums(signals: Array, kept: Array) -> Array:
        pairs = signals[first] * signals[second] - same[:, None] * kept
        return products(pairs, pairs)

    cumulants = white.mean(sums, rows=len(first)) - jnp.diag(jnp.where(same, 2, 1))
    place = np.zeros((size, size), int)
    place[first, second] = place[second, first] = range(len(first))
    return (cumulants * jnp.where(same, 1, 2**0.5))[place].transpose(0, 2, 1)
