"""Even functions whose means measure how far a signal is from Gaussian.

Hyvärinen, "Fast and robust fixed-point algorithms for independent component analysis", IEEE
Trans. Neural Networks, 1999.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.dsp.sums import add
from jaxbss.errors import InputError
from jaxbss.settings import plug_in

SCORE = plug_in("a function of one sample: the slope of the sources' negative log density")

# Gauss-Legendre on the root of the sample, which crowds the nodes near zero, where scores bend.
_QUADRATURE = ((np.transpose(np.polynomial.legendre.leggauss(8)) + np.array([1, 0])) / 2).tolist()


class Terms(NamedTuple):
    """A contrast and its derivatives. Padding adds nothing to the sums that they are used in."""

    value: Array
    score: Array
    drop: Array  # how far the score's slope is below its slope at zero


class Contrast(NamedTuple):
    """A function of each sample, the slope of its score at zero, and its mean for a Gaussian."""

    terms: Callable[[Array], Terms]
    slope: float | Array
    gaussian: float


def _log_cosh(y: Array) -> Terms:
    score = jnp.tanh(y)
    return Terms(jnp.abs(y) - jnp.log(1 + jnp.abs(score)), score, score * score)


def _logistic(y: Array) -> Terms:
    value, score, drop = _log_cosh(y / 2)
    return Terms(2 * value, score, drop / 2)


def _bell(y: Array) -> Terms:
    bell = jnp.exp(-y * y / 2)
    return Terms(1 - bell, y * bell, 1 - (1 - y * y) * bell)


def _quartic(y: Array) -> Terms:
    square = y * y
    return Terms(square * square / 4, square * y, -3 * square)


def of_score(score: Callable[[Array], Array]) -> Contrast:
    """The contrast whose derivative is a user's `score` of one number, by quadrature."""

    def checked(y: Array) -> Array:
        if jnp.shape(value := score(y)):
            raise InputError(f"score must give one number for one number, not {jnp.shape(value)}.")
        return jnp.asarray(value, y.dtype)

    def with_slope(y: Array) -> tuple[Array, Array]:
        return jax.jvp(each, (y,), (jnp.ones_like(y),))

    def terms(y: Array) -> Terms:
        scores, slopes = with_slope(y)
        mean = add(2 * root * share * each(root**2 * y) for root, share in _QUADRATURE)
        return Terms(y * mean, scores, at_zero - slopes)

    each = jnp.vectorize(checked)
    at_zero = with_slope(jnp.zeros(()))[1]
    return Contrast(terms, at_zero, 0)


LOGISTIC = Contrast(_logistic, 0.5, 0.2258240056)
CONTRASTS = {
    "logcosh": Contrast(_log_cosh, 1, 0.3745672075),
    "exp": Contrast(_bell, 1, 1 - 0.5**0.5),
    "cube": Contrast(_quartic, 0, 0.75),
}
