"""Costs of an unmixing matrix that read only a set of the signals' symmetric matrices.

Sets are `(channels, matrices, channels)`, so that transforming one is two plain products.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.relative import Local, log_volume
from jaxbss.dsp.prediction import LOADING, levinson


def transformed(matrices: Array, unmixing: Array) -> tuple[Array, Array]:
    """The set of `W M`, and the diagonals of `W M Wᵀ`, `(sources, matrices)`."""
    half = jnp.tensordot(unmixing, matrices, 1)
    return half, (half * unmixing[:, None]).sum(-1)


def _weighted_rows(half: Array, weights: Array, unmixing: Array) -> Array:
    """Row `i` of the sum of the transformed set under `weights[i]`."""
    return jnp.einsum("im,imc->ic", weights, half) @ unmixing.T


def off_diagonal(matrices: Array, rotation: Array) -> Local:
    """The sum of squares off the diagonals, over 4, less what no rotation changes."""
    half, diagonals = transformed(matrices, rotation)
    gradient = -_weighted_rows(half, diagonals, rotation)
    return Local.plain(-(diagonals**2).sum() / 4, gradient, -diagonals @ diagonals.T)


def block_likelihood(data: tuple[Array, Array], unmixing: Array) -> Local:
    """The negative log-likelihood of Gaussian sources with a variance in each block.

    `data` is the blocks' covariances and their shares of the samples.
    """
    covariances, shares = data
    half, variances = transformed(covariances, unmixing)
    cost = (jnp.log(variances) @ shares).sum() / 2
    return _gaussian(cost, half, variances, shares / variances, unmixing)


def autoregressive_likelihood(lagged: Array, unmixing: Array) -> Local:
    """The same for sources that are each the best autoregression on their `lagged` covariances."""
    half, autocovariances = transformed(lagged, unmixing)
    filters, errors = levinson(autocovariances)
    # An error's power weighs each lag, on both sides, by its filter's own autocorrelation.
    lags = filters.shape[1]
    weights = jax.vmap(lambda taps: jnp.correlate(taps, taps, "full")[lags - 1 :])(filters)
    weights *= jnp.where(jnp.arange(lags) > 0, 2, 1 + LOADING) / errors[:, None]
    return _gaussian(jnp.log(errors).sum() / 2, half, autocovariances, weights, unmixing)


def _gaussian(cost: Array, half: Array, diagonals: Array, weights: Array, unmixing: Array) -> Local:
    unit = jnp.eye(len(unmixing), dtype=unmixing.dtype)
    gradient = _weighted_rows(half, weights, unmixing) - unit
    return Local.plain(cost - log_volume(unmixing), gradient, weights @ diagonals.T)
