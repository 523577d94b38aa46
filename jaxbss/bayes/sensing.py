"""The density of a sample when each source's state is given, and its value is integrated out.

The last axis is time or particles. Leading axes, which may be absent, list alternative states.
"""

import itertools
import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.dsp import small
from jaxbss.dsp.sums import add

# Beyond this many combinations of the sources' states, they are not all tried.
MOST_JOINT = 32


class Sensing(NamedTuple):
    """Gaussian sources seen through a matrix, in Gaussian noise."""

    mixing: Array  # (channels, sources, batch)
    means: Array  # (..., sources, batch)
    variances: Array  # (..., sources, batch)
    whitener: Array  # (..., channels, channels, batch)

    @classmethod
    def of(cls, mixing: Array, means: Array, variances: Array, noise: Array) -> "Sensing":
        """`noise` is a covariance that broadcasts to the shape of `whitener`."""
        outer = (
            variances[..., j, None, None, :] * (mixing[:, None, j] * mixing[None, :, j])
            for j in range(mixing.shape[1])
        )
        return cls(mixing, means, variances, small.whitener(add(outer) + noise))

    def log_density(self, x: Array) -> Array:
        """Of `(channels, batch)`, `(..., batch)`."""
        white = small.matvec(self.whitener, x - small.matvec(self.mixing, self.means))
        terms = (
            jnp.log(self.whitener[..., i, i, :]) - white[..., i, :] ** 2 / 2 for i in range(len(x))
        )
        return add(terms) - len(x) * math.log(2 * math.pi) / 2

    def estimate(self, x: Array, guess: Array | None = None) -> Array:
        """The sources' conditional mean. With a draw of them as `guess`, and of the noise added
        to `x`, it is a draw from their conditional density."""
        guess = self.means if guess is None else guess
        white = small.matvec(self.whitener, x - small.matvec(self.mixing, guess))
        weighted = small.matvec(self.whitener.swapaxes(-3, -2), white)
        return guess + self.variances * small.matvec(self.mixing.swapaxes(0, 1), weighted)


def joint_states(sources: int, size: int) -> np.ndarray:
    """Every combination of the sources' states, `(combinations, sources)`."""
    return np.indices([size] * sources).reshape(sources, -1).T


def of_states(table: Array, states: Array) -> Array:
    """Each source's entry of `(sources, size, batch or 1)` for `(..., sources, batch or 1)`."""
    return add(jnp.where(states == k, table[:, k], 0) for k in range(table.shape[1]))


def pick(odds: Array, uniform: Array) -> Array:
    """A draw along the short first axis of `odds`, which need not sum to one."""
    totals = list(itertools.accumulate(odds))
    return add((total < uniform * totals[-1]).astype(int) for total in totals)
