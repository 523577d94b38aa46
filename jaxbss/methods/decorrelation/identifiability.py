"""Tell whether second-order statistics pin a set of filters down."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import fir, small
from jaxbss.dsp.correlations import lagged_products
from jaxbss.dsp.kernel import only_if
from jaxbss.dsp.prediction import levinson
from jaxbss.dsp.sensors import blocks_of
from jaxbss.separators.fir import FIRSeparator
from jaxbss.solvers.crosstalk import expansion, white_bases

_ORDER, _BLOCK, _BANDS = 12, 256, 4
# Gaussian noise's log power in such a band varies by 0.06, and a sharp resonance's by 0.2.
_STEADY_VARIANCE = 0.3
# The least curvature, relative to that of known sources: over the samples, and in any case.
_CHANCE, _FLAT = 70, 2e-3
_RIDGE = 1e-4


def is_ambiguous(separator: FIRSeparator, signals: Array, kept: Array, searched: bool) -> Array:
    """Whether some mixing of steady outputs would leave them about as uncorrelated.

    That is so if the Fisher information of the free taps is all but singular. If the filters were
    `searched` for from many starts with a free diagonal, distant wrong ones most often do as well.
    """
    separator, signals = jax.lax.stop_gradient((separator, signals))
    signals, filters = separator.project @ signals * kept, separator.unmixing
    (count, _, taps), samples = filters.shape, jnp.maximum(kept.sum(), 1)
    outputs = fir.convolve(filters, signals) * kept
    blocks, shares = blocks_of(outputs, kept, _BLOCK)
    bands = small.power(jnp.fft.rfft(blocks * jnp.hanning(_BLOCK))[..., 1:])
    levels = jnp.log(bands.reshape(count, -1, _BANDS, _BLOCK // 2 // _BANDS).sum(-1) + 1e-20)
    steady = (shares @ (levels - (shares @ levels)[:, None]) ** 2).mean(1) < _STEADY_VARIANCE

    diagonal = ((jnp.diagonal(filters) != 0).sum(0) <= 1).all()

    def is_singular(outputs: Array) -> Array:
        size = fir.fast_size(max(_BLOCK, 8 * taps))
        own = lagged_products(outputs[:, None], _ORDER)[:, 0, 0, _ORDER:] / samples
        predictors, errors = levinson(own)
        spectra = errors[:, None] / small.power(fir.response(predictors, size))
        # Any value well above one stands for the contrast that a changing source brings.
        ratios = spectra / spectra[:, None] * jnp.where(steady & steady[:, None], 1, 4)[..., None]
        moments = ratios[:, :, None] * jnp.eye(count, dtype=ratios.dtype)[..., None]
        mixing = small.invert_any(fir.response(filters, size))[0]
        _, within, between = expansion(moments, mixing, white_bases(signals, kept, diagonal), taps)
        slack = within * (1 - jnp.maximum(_CHANCE / samples, _FLAT)) + between
        slack += jnp.diag(_RIDGE * jnp.diag(within) + 1e-15)
        return jnp.isnan(jnp.linalg.cholesky(slack)[-1, -1])

    doubtful = steady.sum() >= 2
    loose = doubtful & ~diagonal & searched
    return only_if(doubtful & ~loose, is_singular, outputs, loose)
