"""What every separator offers."""

import abc
import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.errors import InputError
from jaxbss.pytree import pytree, static
from jaxbss.signals import Recording, padded_length, shaped_as_columns, trim


@pytree
class Separator(abc.ABC):
    """A callable pytree that separates any recording from the sensors that it was fitted to.

    Attributes:
        reference: The channel at which sources are heard.
        order: `(sources,)`: which of the fitted components are returned, loudest first.
        sample_rate: The rate that it was fitted at, if one was given.
    """

    reference: Array
    order: Array
    sample_rate: float | None = static()

    @property
    @abc.abstractmethod
    def channels(self) -> int:
        """The number of input channels."""

    @property
    @abc.abstractmethod
    def linear(self) -> bool:
        """False if a filter is recomputed from each input."""

    @abc.abstractmethod
    def components(self, signals: Array, valid: Array, channel: Array) -> Array:
        """All fitted components at `channel`, `(components, length)`, from normalised signals."""

    @abc.abstractmethod
    def behind(self, project: Array, restore: Array) -> Self:
        """The separator of `x` that does what this one does to `project @ x`."""

    @abc.abstractmethod
    def is_consistent(self) -> bool:
        """Whether the arrays' shapes and indices agree, which a damaged file's may not."""

    def indices_are_within(self, components: int) -> bool:
        """Whether `reference` names a channel, and `order` names some of `components`."""
        return 0 <= operator.index(self.reference) < self.channels and all(
            0 <= operator.index(index) < components for index in self.order
        )

    def __call__(self, x: Any) -> Array:
        """Separate `(samples, channels)` into `(samples, sources)`."""
        return self._run(sources_of, x)

    def images(self, x: Any) -> Array:
        """Each source of `x` at each channel, `(samples, sources, channels)`."""
        return self._run(images_of, x)

    def residual(self, x: Any) -> Array:
        """What the sources leave of `x`, less its mean, `(samples, channels)`."""
        return self._run(remainder_of, x, jnp.ones(len(self.order), bool), False)

    def reconstruct(self, x: Any, exclude: Sequence[int] = ()) -> Array:
        """`x` without the sources in `exclude`, `(samples, channels)`."""
        return self._run(remainder_of, x, self.flags(exclude), True)

    def flags(self, exclude: Sequence[int]) -> np.ndarray:
        """`(sources,)` booleans, True for those that `exclude` lists."""
        count, indices = self.order.shape[-1], np.atleast_1d(exclude)
        if indices.dtype == bool or not np.isin(indices, range(-count, count)).all():
            raise InputError(f"exclude must list sources from 0 to {count - 1}, not {exclude!r}.")
        return np.isin(range(count), indices % count)

    def check_rate(self, sample_rate: float | None) -> None:
        """Refuse data at another rate than this was fitted at, where both are known."""
        if self.sample_rate and sample_rate and sample_rate != self.sample_rate:
            raise InputError(
                f"The separator was fitted at {self.sample_rate:g} Hz, but the input is at "
                f"{sample_rate:g} Hz. Resample the input, or fit a new separator to it."
            )

    def check_shape(self, samples: int, channels: int) -> None:
        """Refuse data from another number of sensors."""
        if channels != self.channels:
            hint = " Transpose it to (samples, channels)." if samples == self.channels else ""
            raise InputError(
                f"The separator was fitted to {self.channels} channels, but the input, of shape "
                f"{(samples, channels)}, has {channels}.{hint}"
            )

    def record(self, x: Any, pad: Callable[[int], int] = padded_length) -> tuple[Recording, int]:
        """Check `x` against this separator. Returns it laid out, and its length."""
        columns = shaped_as_columns(x)
        self.check_shape(*columns.shape)
        return Recording.of(columns, pad(len(columns))), len(columns)

    def keeping_loudest(self, components: Array, count: int) -> Self:
        """Return the `count` loudest of `components`, which are this separator's own."""
        return dataclasses.replace(self, order=jnp.argsort(-(components**2).sum(1))[:count])

    def reordered(self, order: Any) -> Self:
        """With its sources in that `order`."""
        return dataclasses.replace(self, order=self.order[order])

    def heard(self, recording: Recording, channel: Array) -> Array:
        """The sources at `channel`, `(sources, length)`."""
        signals, gain = recording.normalised()
        return gain * self.components(signals, recording.valid, channel)[self.order]

    def render_sources(self, recording: Recording) -> Array:
        """`(length, sources)`."""
        return self.heard(recording, self.reference).T

    def render_images(self, recording: Recording) -> Array:
        """`(length, sources, channels)`."""
        return jax.lax.map(functools.partial(self.heard, recording), jnp.arange(self.channels)).T

    def render_remainder(self, recording: Recording, removed: Array, with_mean: bool) -> Array:
        """The recording less the `removed` sources, `(length, channels)`."""
        taken = jax.lax.map(
            lambda channel: (removed[:, None] * self.heard(recording, channel)).sum(0),
            jnp.arange(self.channels),
        )
        signals, gain = recording.normalised()
        return (gain * signals - taken).T + with_mean * recording.mean()

    def _run(self, render: Callable[..., Array], x: Any, *arguments: Any) -> Array:
        recording, samples = self.record(x)
        return trim(render(self, recording, *arguments), samples)


def _compiled(name: str) -> Callable[..., Array]:
    """The method `name` of a separator, as a compiled function of it and the other arguments."""

    @jax.jit
    @jax.default_matmul_precision("highest")
    def render(separator: Separator, *arguments: Any) -> Array:
        if separator.reference.ndim:
            raise InputError("This is a batch from jax.vmap. Use it inside jax.vmap too.")
        return getattr(separator, name)(*arguments)

    return render


heard_of = _compiled("heard")
sources_of = _compiled("render_sources")
images_of = _compiled("render_images")
remainder_of = _compiled("render_remainder")
