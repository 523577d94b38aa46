"""Share each bin's frames among the sources, by the direction that they come from.

A source has a full-rank spatial covariance in each bin, so there may be more sources than channels.
This is the complex angular central Gaussian mixture of Ito, Araki and Nakatani, EUSIPCO 2016.
Shares are `(bins, sources, frames)`, and covariances `(sources, channels, channels, bins)`.
"""

import functools
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import bands, small
from jaxbss.dsp.kernel import kernel
from jaxbss.dsp.observations import DITHER, Observations
from jaxbss.dsp.sums import add

_LOADING = 1e-3
_FAINT = 0.05  # whitened frames of this power count by half
_WIDTH, _WHOLE, _LEAST_PRIOR = 2.0, 0.3, 0.02


class Clustering(NamedTuple):
    """The sources' shares, and each frame's power as each source's covariance measures it."""

    shares: Array
    distances: Array

    @classmethod
    def of(cls, observations: Observations, powers: Array) -> Self:
        """A start from any guess at the sources' powers."""
        shares = _normalised(powers + DITHER * DITHER)
        return cls(shares, jnp.broadcast_to(energies(observations), shares.shape))


def energies(observations: Observations) -> Array:
    """The whitened frames' powers, `(bins, 1, frames)`."""
    spectra = observations.spectra
    return add(small.power(spectra[:, m, None]) + DITHER for m in range(spectra.shape[1]))


def reliabilities(observations: Observations) -> Array:
    """How well each frame shows a direction, from 0 to 1, `(bins, 1, frames)`."""
    powers = energies(observations)
    return powers / (powers + _FAINT)


def covariances(observations: Observations, weights: Array) -> Array:
    """The weighted means of `x xᴴ`, `loaded`."""
    return loaded(observations.covariances(weights))


def loaded(covariances: Array) -> Array:
    """At unit trace, and safe to invert."""
    covariances *= (1 / (small.trace(covariances) + 1e-15))[:, None, None]
    return covariances + _LOADING * small.identity(covariances)


def distances(observations: Observations, covariances: Array) -> Array:
    """`xᴴ R⁻¹ x`, with each covariance scaled to a determinant of one."""
    whitener = small.whitener(covariances)
    size = covariances.shape[1]
    volume = add(jnp.log(whitener[:, i, i].real) for i in range(size))
    whitener *= jnp.exp(-volume / size)[:, None, None]
    return observations.quadratic(small.matmul(small.adjoint(whitener), whitener))


def bin_priors(observations: Observations, shares: Array) -> Array:
    """How much of each bin a source has had, which ties no bin to another."""
    return observations.support.over_frames(shares)[..., None] + 1e-6


def frame_priors(observations: Observations, shares: Array) -> Array:
    """How much a source has in nearby bands and in the whole frame, which ties them together."""
    spread = bands.triangles(len(shares), shares.dtype)
    counted = spread * observations.support.bins
    pooled = jnp.tensordot(counted, shares, 1)
    nearby = jnp.exp(-bands.distances(shares.dtype) / _WIDTH)
    local = _normalised(jnp.tensordot(nearby, pooled, 1) + 1e-12)
    priors = (1 - _WHOLE) * local + _WHOLE * _normalised(pooled.sum(0, keepdims=True) + 1e-12)
    return jnp.tensordot(spread.T, priors + _LEAST_PRIOR, 1)


def share(priors: Array, distances: Array, channels: int) -> tuple[Array, Array]:
    """The posterior shares, and each frame's negative log-likelihood `(bins, frames)`."""
    nearest = jax.lax.stop_gradient(
        functools.reduce(jnp.minimum, jnp.split(distances, distances.shape[1], 1))
    )
    odds = priors * (nearest / distances) ** channels
    total = add(odds[:, k] for k in range(odds.shape[1]))
    surprise = channels * jnp.log(nearest[:, 0]) - jnp.log(total)
    return odds * (1 / total)[:, None], surprise


@kernel
def _normalised(values: Array) -> Array:
    return values * (1 / add(values[:, k, None] for k in range(values.shape[1])))
