"""A recording reduced for the generalised Gaussian likelihood of two-sided FIR filters."""

from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import fir, small
from jaxbss.dsp.correlations import lagged_products, smoothed_spectra
from jaxbss.dsp.kernel import kernel
from jaxbss.pytree import pytree

_SEGMENT_PER_TAP, _LEAST_SEGMENT, _GRID_PER_TAP = 16, 2048, 4
# Bands below this power hold no source, so whitening must not raise them.
_EMPTY = 1e-5


@pytree
class Mixture:
    """A recording, transformed once in overlapping segments.

    Attributes:
        spectra: `(channels, segments, bins)`.
        weights: `(segments, size)`, summing to one: each kept sample counts in one segment.
        covariance: `(channels, channels, bins)`, the smoothed cross-spectra, on a coarser grid.
    """

    spectra: Array
    weights: Array
    covariance: Array

    @classmethod
    def of(cls, signals: Array, kept: Array, taps: int) -> Self:
        """From `(channels, length)`, for filters of `taps` taps."""
        size = fir.fast_size(max(_SEGMENT_PER_TAP * taps, _LEAST_SEGMENT))
        # The margins hold the filters' reach, and then the score's reach into the outputs.
        hop = size - 2 * taps
        changing = (signals != jnp.roll(signals, 1, 1)).any(0)
        # Digital silence would be the likeliest signal of all.
        counted = (kept & (changing | jnp.roll(changing, -1))).astype(signals.dtype)
        weights = jnp.pad(fir.segments(counted[None], hop, hop, 0)[0], ((0, 0), (taps, taps)))
        grid, total = fir.fast_size(_GRID_PER_TAP * taps), jnp.maximum(counted.sum(), 1)
        covariance = smoothed_spectra(lagged_products(signals, taps) / total, grid)
        return cls(
            spectra=jnp.fft.rfft(fir.segments(signals, size, hop, taps)),
            weights=weights / total,
            covariance=covariance + _EMPTY * small.identity(covariance),
        )

    @property
    def filled(self) -> Array:
        """`(bins,)`: 1 for the bins of `covariance` that hold signal, and near 0 for empty ones."""
        level = small.trace(self.covariance) / len(self.covariance)
        return 1 - (_EMPTY / jnp.maximum(level, 1.001 * _EMPTY)) ** 6

    def on_grid(self, filters: Array) -> Array:
        """The response of `filters` in the bins of `covariance`."""
        return centred_response(filters, 2 * (self.covariance.shape[-1] - 1))

    def output_spectra(self, responses: Array) -> Array:
        """The power spectra `(outputs, bins)` of the outputs of `on_grid` responses."""
        powers = small.dot(small.matmul(responses, self.covariance), responses.conj()).real
        return jnp.maximum(powers, 0) + 1e-20

    def cost(self, filters: Array, surprises: Array) -> Array:
        """The likelihood, from the outputs' `surprises`, of the band that holds signal.

        Over the whole band, it could be lowered at will by gain where there is nothing to amplify.
        """
        shares = self.filled * fir.bin_shares(self.covariance)
        volume = small.invert_any(self.on_grid(filters))[1] @ shares / (2 * shares.sum())
        return (surprises @ self.weights.ravel()).sum() - volume

    def outputs(self, filters: Array) -> tuple[Array, Array]:
        """The outputs' segments, as spectra and as `(outputs, segments x size)`."""
        spectra = kernel(fir.mix)(centred_response(filters, self.weights.shape[1]), self.spectra)
        return spectra, jnp.fft.irfft(spectra).reshape(len(filters), -1)


def centred_response(filters: Array, size: int) -> Array:
    """The DFT of filters whose middle tap is lag 0."""
    return fir.response(filters, size, -(filters.shape[-1] // 2))


def centred_taps(responses: Array, taps: int) -> Array:
    """Invert `centred_response`, keeping `taps` taps."""
    return fir.lags_of(responses, -(taps // 2), taps)
