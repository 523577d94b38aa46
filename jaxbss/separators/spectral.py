"""Separators that work on the short-time Fourier transform."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import small
from jaxbss.dsp.kernel import kernel
from jaxbss.dsp.observations import transform
from jaxbss.dsp.stft import OVERLAP, istft, stft
from jaxbss.dsp.sums import add, contract
from jaxbss.pytree import pytree, static
from jaxbss.separators.base import Separator

# Powers this far below the usual are treated as equal, which keeps silence finite.
_QUIET = 1e-8
_VARIANCE_STEPS = 2
# The mask's weight when the change that it makes is as large as the views' spread.
_TRUST = 1.2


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


@pytree
class BlendedSeparator(Separator):
    """The mean of separators at several windows, sharpened by a mask at a short one.

    Attributes:
        views: The separators, whose components are in the same order.
        postfilter: The most weight that the mask may have. It gets less where the views agree,
            since little crosstalk is then left and it would only distort.
        mask_window: The mask's window in samples.
    """

    views: tuple[SpectralSeparator, ...]
    postfilter: Array
    mask_window: int = static()

    @property
    def channels(self) -> int:
        return self.views[0].channels

    @property
    def linear(self) -> bool:
        return False

    def components(self, signals: Array, valid: Array, channel: Array) -> Array:
        heard = [view.components(signals, valid, channel) for view in self.views]
        mean = add(heard) / len(heard)
        level = jax.lax.stop_gradient(jnp.abs(mean).max()) + _QUIET
        change = _sharpening(mean / level, self.mask_window) * valid
        spread = add((((view - mean) / level) ** 2).sum() for view in heard) / len(heard)
        weight = jnp.minimum(self.postfilter, _TRUST * spread / ((change**2).sum() + _QUIET))
        return mean + weight * level * change

    def behind(self, project: Array, restore: Array) -> Self:
        views = tuple(view.behind(project, restore) for view in self.views)
        return dataclasses.replace(self, views=views)

    def is_consistent(self) -> bool:
        return (
            len({(view.channels, len(view.gains)) for view in self.views}) == 1
            and all(
                dataclasses.replace(
                    view, reference=self.reference, order=self.order
                ).is_consistent()
                for view in self.views
            )
            and self.postfilter.shape == ()
            and 0 < self.mask_window <= self.views[0].window
            and self.mask_window % OVERLAP == 0
        )


def _sharpening(estimates: Array, window: int) -> Array:
    """How `(sources, samples)` change if their sum is shared out again by their powers."""
    spectra = stft(estimates, window)
    powers, sources = small.power(spectra) + _QUIET, range(len(estimates))
    total = add(spectra[:, k] for k in sources) * (1 / add(powers[:, k] for k in sources))
    return istft(powers * total[:, None] - spectra, estimates.shape[1])


def _combine(weights: Array, planes: Array) -> Array:
    """Multiply the middle axis of `(bins, columns, frames)` by `(rows, columns)`."""
    return contract("rc,bct->brt", weights, planes)


@kernel
def _blur(powers: Array) -> Array:
    padded = jnp.pad(powers, ((1, 1), (0, 0), (1, 1)))
    across = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    return (across[..., :-2] + 2 * across[..., 1:-1] + across[..., 2:]) / 16 + _QUIET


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
