"""White signals as a mixture of sources plus Gaussian noise, each source a mixture of Gaussians.

Moulines, Cardoso and Gassiat, "Maximum likelihood for blind separation and deconvolution of noisy
signals using mixture models", ICASSP 1997.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.costs.relative import White
from jaxbss.dsp.chunks import products

# Of a source's unit variance. They keep a component from closing on a few samples.
_LEAST_VARIANCE, _LEAST_NOISE = 1e-3, 1e-3


class NoisyModel(NamedTuple):
    """The parameters, in forms that any real values make valid."""

    mixing: Array  # (sources, sources)
    noise_root: Array  # (sources, sources), a factor of the noise's covariance
    log_weights: Array  # (sources, components), as are the next two
    means: Array
    log_variances: Array


def improve(white: White, model: NoisyModel) -> tuple[NoisyModel, Array]:
    """One step of expectation-maximisation, and the cost per sample before it.

    A state picks a component of each source, and makes the signals Gaussian. All are summed over.
    """
    size, components = model.means.shape
    picks = np.indices([components] * size).reshape(size, -1).T
    members = jax.nn.one_hot(picks, components, dtype=model.means.dtype)
    log_priors, means, variances = (
        (members * values).sum(-1)
        for values in (
            jax.nn.log_softmax(model.log_weights),
            model.means,
            jnp.exp(model.log_variances),
        )
    )
    mixing, unit = model.mixing, jnp.eye(size, dtype=means.dtype)
    shared = variances[..., None] * mixing.T
    factors = jnp.linalg.cholesky(
        mixing @ shared + model.noise_root @ model.noise_root.T + _LEAST_NOISE * unit
    )
    whiteners = jax.scipy.linalg.solve_triangular(
        factors, jnp.broadcast_to(unit, factors.shape), lower=True
    )
    # With a 1 after the signals, a state's white residual is linear in them.
    residuals = jnp.concatenate([whiteners, -whiteners @ (means @ mixing.T)[..., None]], -1)
    constants = log_priors.sum(1) + jnp.log(jnp.diagonal(whiteners, axis1=1, axis2=2)).sum(1)
    cost, moments = _expectations(white, constants, residuals.mT @ residuals)

    shares, gains = moments[:, -1, -1], shared @ whiteners.mT
    estimates = (gains @ residuals).at[..., -1].add(means)
    first = estimates @ moments
    doubt = variances[..., None] * unit - gains @ gains.mT
    second = first @ estimates.mT + shares[:, None, None] * doubt
    cross = first.sum(0)[:, :-1]
    mixing = jnp.linalg.solve(second.sum(0), cross).T
    noise = moments.sum(0)[:-1, :-1] - mixing @ cross
    weights, sums, squares = (
        (members * values[..., None]).sum(0) + 1e-9
        for values in (shares[:, None], first[..., -1], jnp.diagonal(second, axis1=1, axis2=2))
    )
    spread = jnp.maximum(squares / weights - (sums / weights) ** 2, _LEAST_VARIANCE)
    return NoisyModel(
        mixing, _root_above_floor(noise), jnp.log(weights), sums / weights, jnp.log(spread)
    ), cost


def _expectations(white: White, constants: Array, forms: Array) -> tuple[Array, Array]:
    """The cost, and each state's share of the second moments of the signals followed by 1."""
    forms = forms.reshape(len(forms), -1)

    def sums(signals: Array, kept: Array) -> tuple[Array, Array]:
        extended = jnp.concatenate([signals, kept[None]])
        pairs = (extended[:, None] * extended).reshape(-1, len(kept))
        logs = constants[:, None] - forms @ pairs / 2
        peak = jax.lax.stop_gradient(logs.max(0))
        # The floor keeps subnormal numbers, which are slow, out of the product.
        odds = jnp.exp(jnp.maximum(logs - peak, -40))
        total = odds.sum(0)
        return -((peak + jnp.log(total)) * kept).sum(), products(odds, pairs / total)

    cost, moments = white.mean(sums, rows=max(forms.shape))
    side = len(white.signals) + 1
    return cost, moments.reshape(-1, side, side)


def _root_above_floor(noise: Array) -> Array:
    """A factor of what `noise` has above the floor, which is exact where that is ample."""
    floor = _LEAST_NOISE * jnp.eye(len(noise), dtype=noise.dtype)
    # N (N + F)⁻¹ N is N - F to first order in F, and stays positive.
    excess = noise @ jnp.linalg.solve(noise + floor, noise)
    return jnp.linalg.cholesky(excess + 1e-3 * floor)
