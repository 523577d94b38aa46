"""The likelihood of FIR filters, for Gaussian sources that are autoregressive in each block.

A source's spectrum is a free colour, which all blocks share, times each block's all-pole shape. The
colour absorbs any filtering of an output, so only crosstalk moves the cost. It extends Pham and
Cardoso, "Blind separation of instantaneous mixtures of nonstationary sources", IEEE TSP 2001.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import fir, small
from jaxbss.dsp.correlations import block_spectra
from jaxbss.dsp.kernel import kernel
from jaxbss.dsp.observations import DITHER, observe, unpack
from jaxbss.dsp.prediction import levinson
from jaxbss.dsp.stft import SQUARED_WINDOW_MEAN
from jaxbss.dsp.sums import add
from jaxbss.pytree import pytree

_ORDER = 10
_REFITS = 3
_CAP = 10.0
_BANDS = 8


class Assessment(NamedTuple):
    """Filters, with the source model that suits them."""

    filters: Array  # (outputs, channels, taps)
    cost: Array  # the negative log-likelihood per value, up to a constant
    shapes: Array  # (blocks, outputs, bins): the reciprocals of the all-pole spectra
    colours: Array  # (outputs, bins)
    trust: Array  # (bins,): the slope of the cap on each bin's cost


@kernel
def _powers(packed: Array, products: Array, floor: Array) -> Array:
    terms = range(products.shape[1])
    # The sum cancels, so a nearly silent output can round to below its floor.
    return jnp.maximum(add(packed[:, i] * products[:, None, i] for i in terms), floor)


def _pack(unmixing: Array) -> tuple[Array, Array]:
    """What gives the outputs' powers from `products`, and the least that those can be."""
    outer = unmixing.conj()[:, :, None] * unmixing[:, None]
    packed = (outer.real + outer.imag).reshape(len(unmixing), -1, unmixing.shape[-1])
    return packed, DITHER / 2 * small.trace(outer) + 1e-25


def _is_steady(products: Array, shares: Array, samples: Array) -> Array:
    """Whether the blocks' covariances in a few bands vary no more than Gaussian noise's do."""
    blocks, terms, bins = products.shape
    bands = products[..., : bins // _BANDS * _BANDS].reshape(blocks, terms * _BANDS, -1).mean(-1)
    spread = (shares @ (bands - shares @ bands) ** 2).mean()
    filled = (shares > 0).sum()
    expected = 2 * _BANDS * filled / samples
    return spread < expected * (1.3 + 4 * jnp.sqrt(2 / (terms * filled * _BANDS)))


@pytree
class BlockLikelihood:
    """A recording reduced to a cross-spectrum per block.

    Attributes:
        products: `(blocks, channels², bins)`: the whitened cross-spectra, packed as real numbers.
        shares: `(blocks,)`, which sum to one.
        colouring: `(channels, channels, bins)`, which undoes the whitening.
        steady: Whether the blocks differ only by chance. They are then pooled.
    """

    products: Array
    shares: Array
    colouring: Array
    steady: Array

    @classmethod
    def of(cls, signals: Array, kept: Array, window: int, blocks: int) -> Self:
        """Reduce `(channels, length)` of unit variance."""
        observations = observe(signals, window)
        spectra, shares = block_spectra(observations, kept, blocks)
        products = (spectra.real + spectra.imag).reshape(blocks, -1, spectra.shape[-1])
        colouring = small.invert(observations.whitener)[0] / (SQUARED_WINDOW_MEAN * window) ** 0.5
        steady = _is_steady(products, shares, kept.sum())
        products = jnp.where(steady, jnp.tensordot(shares, products, 1), products)
        return cls(products=products, shares=shares, colouring=colouring, steady=steady)

    @property
    def window(self) -> int:
        """The frames' length in samples."""
        return 2 * (self.products.shape[-1] - 1)

    def mean(self, by_block: Array) -> Array:
        """Average over the first axis."""
        return jnp.tensordot(self.shares, by_block, 1)

    def spectra(self) -> Array:
        """The recording's own cross-spectra, `(blocks, channels, channels, bins)`."""
        white = self._unpack(self.products)
        return small.matmul(small.matmul(self.colouring, white), small.adjoint(self.colouring))

    def unmixing(self, filters: Array) -> Array:
        """The filters' response to the whitened spectra, `(outputs, channels, bins)`."""
        return small.matmul(fir.response(filters, self.window), self.colouring)

    def powers(self, unmixing: Array) -> Array:
        """The outputs' spectra, `(blocks, outputs, bins)`."""
        packed, floor = _pack(unmixing)
        return _powers(packed, self.products, floor)

    def envelopes(self, unmixing: Array, weights: Array) -> Array:
        """`powers` summed over bins under `(outputs, bins)` weights: `(blocks, outputs)`."""
        packed, floor = _pack(unmixing)
        packed = (packed * weights[:, None]).reshape(len(packed), -1)
        sums = self.products.reshape(len(self.products), -1) @ packed.T
        return jnp.maximum(sums, (floor * weights).sum(1))

    def covariances(self, weights: Array) -> Array:
        """Means `(outputs, channels, channels, bins)` under `(blocks, outputs[, bins])` weights."""
        if weights.ndim == 2:
            return self._unpack(jnp.tensordot(weights.T * self.shares, self.products, 1))
        weighted = kernel(jnp.multiply)(weights[:, :, None], self.products[:, None])
        return self._unpack(self.mean(weighted))

    def assess(self, filters: Array, shapes: Array) -> Assessment:
        """Refit the colours and then the `shapes` to the outputs of `filters`."""
        unmixing = self.unmixing(filters)
        powers, bins = self.powers(unmixing), fir.bin_shares(unmixing)
        colours = self.mean(powers * shapes)
        predictors, errors = levinson(fir.lags_of(powers * (1 / colours), 0, _ORDER + 1))
        shapes = small.power(fir.response(predictors, self.window)) * (1 / errors)[..., None]
        by_bin = jnp.log(colours).sum(0) - small.invert(unmixing)[1]
        by_bin += self.mean(jnp.log(errors)).sum()
        # For steady sources a bin costs -log(1 - coherence). That walls in the determinant's
        # roots, so it is capped, at no change in slope where the outputs are incoherent.
        capped = (1 + _CAP) * (jnp.log1p(_CAP) - jnp.logaddexp(-by_bin, jnp.log(_CAP)))
        trust = jnp.where(self.steady, (1 + _CAP) * jax.nn.sigmoid(-by_bin - jnp.log(_CAP)), 1)
        cost = jnp.where(self.steady, capped, by_bin) @ bins
        return Assessment(filters, cost / len(filters), shapes, colours, trust)

    def settled(self, filters: Array) -> Assessment:
        """`assess` with no shapes to start from."""
        powers = self.powers(self.unmixing(filters))
        # Starting from geometric means, a few loud blocks do not set the colours.
        colours = jnp.exp(self.mean(jnp.log(powers)))
        shapes = jnp.broadcast_to(1 / (powers / colours).mean(-1, keepdims=True), powers.shape)
        first = Assessment(filters, colours[0, 0], shapes, colours, colours[0])
        return jax.lax.fori_loop(0, _REFITS, lambda _, at: self.assess(filters, at.shapes), first)

    def moments(self, at: Assessment) -> tuple[Array, Array]:
        """What Newton's equations need of the data.

        They are the outputs' covariance under each one's weights, `(outputs, outputs, outputs,
        bins)`, and the inverse of the filters, `(channels, outputs, bins)`.
        """
        unmixing = self.unmixing(at.filters)
        weighted = self.covariances(at.shapes) * (1 / at.colours)[:, None, None]
        moments = small.matmul(small.matmul(unmixing, weighted), small.adjoint(unmixing))
        return moments, small.matmul(self.colouring, small.invert(unmixing)[0])

    def _unpack(self, packed: Array) -> Array:
        return unpack(packed.reshape(-1, *self.colouring.shape))
