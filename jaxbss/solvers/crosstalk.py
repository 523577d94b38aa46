"""Newton's equations for the taps of FIR filters, in terms of the crosstalk that a change adds.

A change `dW` turns the outputs `y` into `(I + E) y`, where `E = dW W⁻¹` at each frequency. Only the
entries of `E` off its diagonal count, since the rest just recolour a source.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.dsp import fir, small


def white_bases(signals: Array, kept: Array, diagonal: Array | bool) -> Array:
    """What each output may draw on of `(channels, length)`: `(outputs, rows, channels)`.

    They are white, so the equations are well conditioned even if the channels are nearly the same.
    With the `diagonal` held, an output's own channel is left out.
    """
    unit = jnp.eye(len(signals), dtype=signals.dtype)
    covariance = signals @ signals.T / jnp.maximum(kept.sum(), 1) + 1e-6 * unit
    usable = 1 - unit * diagonal
    both = usable[:, None] * usable
    whiteners = small.whitener(jnp.where(both > 0, covariance[..., None], unit[..., None]))
    return jnp.moveaxis(whiteners * both, -1, 0)


def expansion(
    moments: Array, mixing: Array, bases: Array, taps: int, weights: Array | float = 1.0
) -> tuple[Array, Array, Array]:
    """The gradient and curvature of a Gaussian cost per value, in taps on the `bases`.

    Args:
        moments: `(outputs, outputs, outputs, bins)`: the outputs' covariance, weighted by the
            reciprocal of each one's spectrum.
        mixing: `(channels, outputs, bins)`, the inverse of the filters.
        weights: `(bins,)`, by which each bin counts.

    Returns:
        The gradient `(n,)`, for `n` of outputs x rows x taps, and two `(n, n)` parts of the
        Hessian: a positive one within each output, and the coupling between outputs.
    """
    outputs, lags = len(mixing), np.arange(taps)
    unit = np.eye(outputs, dtype=bases.dtype)
    # How much of each other output a unit tap adds: (output, row, other output, bins).
    leaks = small.matmul(bases[..., None], mixing) * (1 - unit)[:, None, :, None]
    weighted = leaks * (weights * 2 / outputs)
    towards = jnp.moveaxis(jnp.diagonal(moments, axis1=0, axis2=2), -1, 0)
    gradient = fir.lags_of(small.matvec(weighted, towards).conj(), 0, taps).ravel()

    within = small.matmul(small.matmul(weighted, moments), small.adjoint(leaks))
    within = fir.block_toeplitz(fir.lags_of(within, 1 - taps, 2 * taps - 1), taps)
    within = within[:, :, None] * unit[:, None, :, None]
    between = (weighted[:, :, :, None] * leaks.transpose(2, 0, 1, 3)[:, None]).conj()
    between = fir.lags_of(between, 0, 2 * taps - 1)[..., lags[:, None] + lags]
    shape = len(gradient), len(gradient)
    return gradient, within.reshape(shape), between.transpose(0, 1, 4, 2, 3, 5).reshape(shape)
