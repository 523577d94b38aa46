"""One real matrix."""

import dataclasses
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.dsp.chunks import map_chunks
from jaxbss.dsp.matrices import written_out
from jaxbss.pytree import pytree, static
from jaxbss.separators.base import Separator
from jaxbss.signals import Recording, in_two_parts


@pytree
class InstantaneousSeparator(Separator):
    """Gives `(x - mean) @ unmixing.T`, so each sample is separated on its own.

    Attributes:
        unmixing: `(sources, channels)`, in the order of the sources.
        mixing: `(channels, sources)`: each source's pattern over the channels.
        origin: `(2, channels)`. Their sum is `mean`, to twice the working precision.
        units: `(channels,)`. In these units, `unmixing` is the pseudo-inverse of `mixing`.
        names: The channels' names, if the command line took them from a table.
    """

    unmixing: Array
    mixing: Array
    origin: Array
    units: Array
    names: tuple[str, ...] = static()

    @property
    def mean(self) -> Array:
        """The mean of the samples that it was fitted to, `(channels,)`."""
        return self.origin.sum(-2)

    @property
    def channels(self) -> int:
        return self.unmixing.shape[-1]

    @property
    def linear(self) -> bool:
        return True

    def about(self, mean: np.ndarray) -> Self:
        """The same matrices with another `mean`, `(channels,)`."""
        return dataclasses.replace(self, origin=jnp.asarray(in_two_parts(mean, self.origin.dtype)))

    def components(self, signals: Array, valid: Array, channel: Array) -> Array:
        return (self.mixing[channel][:, None] * self.unmixing) @ signals

    def behind(self, project: Array, restore: Array) -> Self:
        return dataclasses.replace(
            self,
            unmixing=self.unmixing @ project,
            mixing=restore @ self.mixing,
            origin=self.origin @ restore.T,
            units=jnp.abs(restore) @ self.units,
            names=(),
        )

    def is_consistent(self) -> bool:
        count, channels = self.unmixing.shape
        arrays = self.unmixing, self.mixing, self.origin, self.units
        return (
            [array.shape for array in arrays[1:]] == [(channels, count), (2, channels), (channels,)]
            and not any(map(jnp.iscomplexobj, arrays))
            and len(self.names) in (0, channels)
            and all(isinstance(name, str) for name in self.names)
            and self.order.tolist() == list(range(count))
            and self.indices_are_within(count)
        )

    def render_sources(self, recording: Recording) -> Array:
        shift, weights = self._shift(recording), self.unmixing.T
        return map_chunks(lambda x: written_out((x + shift).T, weights), recording.padded, axis=0)

    def render_images(self, recording: Recording) -> Array:
        return self.render_sources(recording)[:, :, None] * self.mixing.T

    def render_remainder(self, recording: Recording, removed: Array, with_mean: bool) -> Array:
        shift, taken = self._shift(recording), (self.mixing * removed).T

        def remainder(signals: Array) -> Array:
            centred = (signals + shift).T
            return centred - (centred @ self.unmixing.T) @ taken + with_mean * self.mean

        return map_chunks(remainder, recording.padded, axis=0)

    def _shift(self, recording: Recording) -> Array:
        """What to add to `recording.padded` to measure it from `mean`, `(channels, 1)`."""
        return (recording.offset - self.origin).sum(0)[:, None]
