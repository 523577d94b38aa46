"""Projection back: filters that turn each output of an FIR system into its images."""

import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import fir, small
from jaxbss.dsp.correlations import lagged_products, smoothed_spectra

_SPAN_PER_TAP, _USUAL_SPAN, _LEAST_SPAN_PER_TAP = 256, 4096, 4
# Images of separated sources have the mixture's power in all. This is the most that is believed.
_MOST_GAIN = 2.0
_LOADING = 1e-6


def inverse_span(taps: int) -> int:
    """The length that the inverse of a system of `taps` is given."""
    usual = min(_SPAN_PER_TAP * (taps - 1), _USUAL_SPAN)
    return fir.fast_size(max(usual, _LEAST_SPAN_PER_TAP * taps))


def projection_back(filters: Array, signals: Array) -> Array:
    """The response `(channels, outputs, bins)` of a two-sided inverse of `filters`.

    A causal inverse diverges unless the determinant is minimum phase. Where the system is nearly
    singular, or fails to separate `signals`, any exact inverse would amplify the errors. There it
    gives way to each output's least-squares fit to the channels.
    """
    span = inverse_span(filters.shape[-1])
    reach = min(span // 2 - 1, signals.shape[1] // 4)
    spectra = smoothed_spectra(lagged_products(signals, reach), span)
    level = small.trace(spectra)
    spectra += (_LOADING * level.mean() + 1e-15) * small.identity(spectra)

    unmixing = fir.response(filters, span)
    heard = small.matmul(spectra, small.adjoint(unmixing))
    powers = jnp.abs(small.dot(unmixing, heard.swapaxes(0, 1)).real) + 1e-18
    exact = small.invert_any(unmixing)[0]
    gain = (small.power(exact) * powers).sum((0, 1)) / small.trace(spectra)
    trust = _MOST_GAIN / jnp.maximum(gain, _MOST_GAIN)
    return trust * exact + (1 - trust) * heard * (1 / powers)
