"""Sums of squared cross-correlations between the outputs of FIR filters."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.dsp import fir
from jaxbss.dsp.correlations import smoothed_spectra
from jaxbss.dsp.sums import add, contract
from jaxbss.errors import InputError
from jaxbss.pytree import pytree, static

_TINY = 1e-20
_LOADING = 1e-6
_LARGE = 2**15  # values, below which one fused loop is the faster


@pytree
class Correlations:
    """A recording reduced to what the cost needs. Its size does not depend on the length.

    Attributes:
        spectra: `(blocks, channels, channels, bins)`: the DFT of each block's correlations.
        weights: What multiplies the cross-correlations, if anything: a matrix `(blocks, pairs,
            lags, lags)`, or a factor `(blocks, pairs, bins)` where the cost sums over bins.
        taps: The longest filters that it serves.
        lags: The cost sums over lags up to this in size, or over every bin if it is None.
    """

    spectra: Array
    weights: Array | None
    taps: int = static()
    lags: int | None = static()

    @classmethod
    def of(cls, by_lag: Array, taps: int, lags: int) -> Self:
        """From `(blocks, channels, channels, all lags)`, centred and reaching `lags + taps - 1`."""
        reach, middle = lags + taps - 1, by_lag.shape[-1] // 2
        needed = by_lag[..., middle - reach : middle + reach + 1]
        spectra = fir.response(needed, fir.fast_size(2 * reach + 1), -reach)
        return cls(spectra=spectra, weights=None, taps=taps, lags=lags)

    def scaled(self, factor: Array) -> Self:
        """The correlations of the recording at `factor` times its power."""
        return dataclasses.replace(self, spectra=self.spectra * factor)

    def between(self, left: Array, right: Array) -> Array:
        """The cross-spectra `(blocks, rows, bins)` of the outputs of two sets of filters' rows."""
        size = 2 * (self.spectra.shape[-1] - 1)
        left, right = fir.response(left, size), fir.response(right, size).conj()
        channels = range(left.shape[1])
        return add(
            left[:, a] * add(self.spectra[:, None, a, b] * right[:, b] for b in channels)
            for a in channels
        )

    def residuals(self, filters: Array) -> Array:
        """The terms whose squares make the cost. They are a quadratic form in `filters`."""
        cross = self._of_pairs(filters)
        if self.lags is None:
            cross = cross if self.weights is None else cross * self.weights
            return jnp.stack([cross.real, cross.imag]).ravel()
        cross = fir.lags_of(cross, -self.lags, 2 * self.lags + 1)
        if self.weights is not None:
            cross = jnp.einsum("bpqr,bpr->bpq", self.weights, cross)
        return cross.ravel()

    def _of_pairs(self, filters: Array) -> Array:
        first, second = np.triu_indices(len(filters), 1)
        if len(filters) == 2 or self.spectra.size < _LARGE:
            return self.between(filters[first], filters[second])
        # This grows as the cube of the channels, and pair by pair as the fourth power.
        rows = fir.response(filters, 2 * (self.spectra.shape[-1] - 1))
        halves = contract("kabf,jbf->kjaf", self.spectra, rows[1:].conj())
        each = [contract("af,kjaf->kjf", row, halves[:, i:]) for i, row in enumerate(rows[:-1])]
        return jnp.concatenate(each, 1)

    def cost(self, filters: Array) -> Array:
        """The sum of the squared `residuals`."""
        return (self.residuals(filters) ** 2).sum()

    def weighted(self, filters: Array, wide: Self) -> Self:
        """Weigh by the inverse covariance that the outputs' sample cross-correlations have.

        Bartlett's formula gives it from their autocorrelations, which come from `wide`, the same
        recording at more lags.
        """
        assert self.lags is not None and wide.lags is not None
        reach, count = wide.lags, 2 * self.lags + 1
        own = fir.lags_of(wide.between(filters, filters), -reach, 2 * reach + 1)
        size = fir.fast_size(2 * reach + count)
        spectra = jnp.abs(smoothed_spectra(own, size).real)
        spectra /= spectra.mean((0, 2), keepdims=True) + _TINY
        first, second = np.triu_indices(len(filters), 1)
        density = spectra[:, first] * spectra[:, second]
        density += _LOADING * (density.mean(-1, keepdims=True) + _LOADING)
        # From a square root of the covariance, since float32 cannot hold its range.
        waves = fir.response(jnp.eye(count, dtype=filters.dtype), size).T
        root = jnp.sqrt(density * fir.bin_shares(density))[..., None] * waves
        factor = jnp.linalg.qr(jnp.concatenate([root.real, root.imag], -2), "r")
        unit = jnp.broadcast_to(jnp.eye(count, dtype=filters.dtype), factor.shape)
        weights = jax.scipy.linalg.solve_triangular(factor, unit, trans=1)
        return dataclasses.replace(self, weights=weights)


def check_filters(correlations: Correlations, filters: Array | None) -> None:
    """Refuse what is not a `Correlations`, and filters that it cannot serve."""
    if not isinstance(correlations, Correlations) or correlations.spectra.ndim != 4:
        raise InputError(
            "Give the result of jaxbss.costs.correlations(x, ...). Use a batch inside jax.vmap."
        )
    if filters is None:
        return
    channels, shape = correlations.spectra.shape[1], np.shape(filters)
    if len(shape) != 3 or shape[1] != channels or shape[2] > correlations.taps:
        raise InputError(
            f"These correlations take filters of shape (outputs, {channels}, up to "
            f"{correlations.taps} taps), not {shape}."
        )


@jax.jit
@jax.default_matmul_precision("highest")
def cross_correlation(filters: Array, correlations: Correlations) -> Array:
    """The sum over blocks, pairs of outputs and lags of the squared cross-correlations.

    `filters` is `(outputs, channels, taps)`, and `correlations` comes from `costs.correlations`.
    It is zero for zero filters too, so hold some taps fixed. Equations 5.6 and 6.16 of the thesis
    (see docs/decorrelation.md).
    """
    check_filters(correlations, filters)
    return correlations.cost(jnp.asarray(filters, correlations.spectra.real.dtype))
