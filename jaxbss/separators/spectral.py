"""Separators that work on the short-time Fourier transform."""

import dataclasses
from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import small
from jaxbss.dsp.kernel import kernel
from jaxbss.dsp.observations import transform
from jaxbss.dsp.stft import OVERLAP, istft, stft
from jaxbss.dsp.sums import contract
from jaxbss.pytree import pytree, static
from jaxbss.separators.base import Separator

# Powers this far below the usual are treated as equal, which keeps silence finite.
QUIET = 1e-8
_VARIANCE_STEPS = 2


@pytree
class SpectralSeparator(Separator):
    """A matrix per frequency bin, whose outputs are shared among the sources.

    Attributes:
        unmixing: `(outputs, channels, bins)`.
        mixing: `(channels, outputs, bins)`, its inverse.
        gains: `(components, outputs)`: how much of each output belongs to each source.
        wiener: Whether the shares also follow the sources' power at each time and frequency, as in
            the multichannel Wiener filter of Sekiguchi et al. (2020).
    """

    unmixing: Array
    mixing: Array
    gains: Array
    wiener: bool = static()

    @property
    def channels(self) -> int:
        return self.unmixing.shape[-2]

    @property
    def linear(self) -> bool:
        return not self.wiener

    @property
    def window(self) -> int:
        """The length of the analysis window in samples."""
        return 2 * (self.unmixing.shape[-1] - 1)

    @property
    def count(self) -> int:
        """The number of components."""
        return len(self.gains)

    def components(self, signals: Array, valid: Array, channel: Array) -> Array:
        spectra, pickup = stft(signals, self.window), self.mixing[channel]
        if self.wiener:
            outputs = transform(self.unmixing, spectra)
            separated = _share(outputs, pickup.T[..., None], self.gains)
        else:
            separated = transform(
                small.matmul(self.gains[..., None] * pickup, self.unmixing), spectra
            )
        return istft(separated, signals.shape[1]) * valid

    def behind(self, project: Array, restore: Array) -> Self:
        return dataclasses.replace(
            self,
            unmixing=small.matmul(self.unmixing, project[..., None]),
            mixing=small.matmul(restore[..., None], self.mixing),
        )

    def is_consistent(self) -> bool:
        (outputs, channels, bins), (components, shared) = self.unmixing.shape, self.gains.shape
        return (
            self.mixing.shape == (channels, outputs, bins)
            and shared == outputs
            and self.window > 0
            and self.window % OVERLAP == 0
            and self.indices_are_within(components)
        )


def _combine(weights: Array, planes: Array) -> Array:
    """Multiply the middle axis of `(bins, columns, frames)` by `(rows, columns)`."""
    return contract("rc,bct->brt", weights, planes)


@kernel
def _blur(powers: Array) -> Array:
    padded = jnp.pad(powers, ((1, 1), (0, 0), (1, 1)))
    across = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    return (across[..., :-2] + 2 * across[..., 1:-1] + across[..., 2:]) / 16 + QUIET


def _share(outputs: Array, pickup: Array, gains: Array) -> Array:
    """Wiener-filter `(bins, outputs, frames)` into `(bins, sources, frames)`.

    The sources' variances come from a few likelihood steps on the outputs' local power. That is as
    good as the fit's own low-rank model, and needs nothing stored about the recording.
    """
    powers = _blur(small.power(outputs))
    variances = _combine(gains, powers)
    for _ in range(_VARIANCE_STEPS):
        precision = 1 / _combine(gains.T, variances)
        variances *= _combine(gains, powers * precision * precision) / _combine(gains, precision)
    return variances * _combine(gains, outputs * pickup * (1 / _combine(gains.T, variances)))
