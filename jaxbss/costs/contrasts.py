"""Even functions whose means measure how far a signal is from Gaussian.

Hyvärinen, "Fast and robust fixed-point algorithms for independent component analysis", IEEE
Trans. Neural Networks, 1999.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Terms(NamedTuple):
    """A contrast and its derivatives. All are zero at zero, so padding adds nothing to a sum."""

    value: Array
    score: Array
    drop: Array  # how far the score's slope is below its slope at zero


class Contrast(NamedTuple):
    """A function of each sample, the slope of its score at zero, and its mean for a Gaussian."""

    terms: Callable[[Array], Terms]
    slope: float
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


LOGISTIC = Contrast(_logistic, 0.5, 0.2258240056)
CONTRASTS = {
    "logcosh": Contrast(_log_cosh, 1, 0.3745672075),
    "exp": Contrast(_bell, 1, 1 - 0.5**0.5),
    "cube": Contrast(_quartic, 0, 0.75),
}
