"""The weighted mean of separators at several windows."""

import dataclasses
import functools
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import small
from jaxbss.dsp.stft import OVERLAP, istft, stft
from jaxbss.dsp.sums import add
from jaxbss.pytree import pytree, static
from jaxbss.separators.base import Separator
from jaxbss.separators.clustered import ClusteredSeparator
from jaxbss.separators.spectral import QUIET, SpectralSeparator

View = SpectralSeparator | ClusteredSeparator


@pytree
class BlendedSeparator(Separator):
    """The mean of separators at several windows, sharpened by a mask at a short one.

    Attributes:
        views: The separators, whose components are in the same order.
        postfilter: The most weight that the mask may have. It gets less where the views agree,
            since little crosstalk is then left and it would only distort.
        mask_window: The mask's window in samples, if there is a mask.
        weights: The views' weights, which sum to one. Left out, they are equal.
        trust: The mask's weight when the change that it makes is as large as the views' spread.
    """

    views: tuple[View, ...]
    postfilter: Array
    mask_window: int | None = static()
    weights: Array | None = None
    trust: float | Array = 1.2

    @property
    def channels(self) -> int:
        return self.views[0].channels

    @property
    def linear(self) -> bool:
        return self.mask_window is None and all(view.linear for view in self.views)

    def components(self, signals: Array, valid: Array, channel: Array) -> Array:
        weights = [1 / len(self.views)] * len(self.views) if self.weights is None else self.weights
        nothing = jnp.zeros((self.views[0].count, signals.shape[1]), signals.dtype)
        heard = [
            jax.lax.cond(
                weight > 0,
                functools.partial(view.components, signals, valid, channel),
                lambda: nothing,
            )
            for weight, view in zip(weights, self.views, strict=True)
        ]
        mean = add(weight * view for weight, view in zip(weights, heard, strict=True))
        if self.mask_window is None:
            return mean
        level = jax.lax.stop_gradient(jnp.abs(mean).max()) + QUIET
        change = _sharpening(mean / level, self.mask_window) * valid
        spread = add(
            w * (((view - mean) / level) ** 2).sum() for w, view in zip(weights, heard, strict=True)
        )
        weight = jnp.minimum(self.postfilter, self.trust * spread / ((change**2).sum() + QUIET))
        return mean + weight * level * change

    def behind(self, project: Array, restore: Array) -> Self:
        views = tuple(view.behind(project, restore) for view in self.views)
        return dataclasses.replace(self, views=views)

    def is_consistent(self) -> bool:
        return (
            len({(view.channels, view.count) for view in self.views}) == 1
            and all(
                dataclasses.replace(
                    view, reference=self.reference, order=self.order
                ).is_consistent()
                for view in self.views
            )
            and self.postfilter.shape == ()
            and (self.weights is None or self.weights.shape == (len(self.views),))
            and self.mask_window in (None, *range(OVERLAP, self.views[0].window + 1, OVERLAP))
        )


def _sharpening(estimates: Array, window: int) -> Array:
    """How `(sources, samples)` change if their sum is shared out again by their powers."""
    spectra = stft(estimates, window)
    powers, sources = small.power(spectra) + QUIET, range(len(estimates))
    total = add(spectra[:, k] for k in sources) * (1 / add(powers[:, k] for k in sources))
    return istft(powers * total[:, None] - spectra, estimates.shape[1])
