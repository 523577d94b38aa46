"""What every separator offers."""

import abc
import dataclasses
import operator
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.errors import InputError
from jaxbss.pytree import pytree, static
from jaxbss.signals import Recording, as_columns, padded_length, trim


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

    def check_rate(self, sample_rate: float | None) -> None:
        """Refuse data at another rate than this was fitted at, where both are known."""
        if self.sample_rate and sample_rate and sample_rate != self.sample_rate:
            raise InputError(
                f"The separator was fitted at {self.sample_rate:g} Hz, but the input is at "
                f"{sample_rate:g} Hz. Resample the input, or fit a new separator to it."
            )

    def record(self, x: Any, pad: Callable[[int], int] = padded_length) -> tuple[Recording, int]:
        """Check `x` against this separator. Returns it laid out, and its length."""
        columns = as_columns(x)
        samples, channels = columns.shape
        if channels != self.channels:
            hint = " Transpose it to (samples, channels)." if samples == self.channels else ""
            raise InputError(
                f"The separator was fitted to {self.channels} channels, but the input, of shape "
                f"{columns.shape}, has {channels}.{hint}"
            )
        return Recording.of(columns, pad(max(samples, 1))), samples

    def keeping_loudest(self, components: Array, count: int) -> Self:
        """Return the `count` loudest of `components`, which are this separator's own."""
        return dataclasses.replace(self, order=jnp.argsort(-(components**2).sum(1))[:count])

    def _run(self, render: Callable[..., Array], x: Any, *arguments: Any) -> Array:
        recording, samples = self.record(x)
        return trim(render(self, recording, *arguments), samples)


def _listener(separator: Separator, recording: Recording) -> Callable[[Array], Array]:
    if separator.reference.ndim:
        raise InputError("This is a batch from jax.vmap. Use it inside jax.vmap too.")
    signals, gain = recording.normalised()

    @jax.default_matmul_precision("highest")
    def listen(channel: Array) -> Array:
        return gain * separator.components(signals, recording.valid, channel)[separator.order]

    return listen


@jax.jit
def sources_of(separator: Separator, recording: Recording) -> Array:
    """The sources at the reference channel, `(length, sources)`."""
    return _listener(separator, recording)(separator.reference).T


@jax.jit
def images_of(separator: Separator, recording: Recording) -> Array:
    """The sources at every channel, `(length, sources, channels)`."""
    return jax.lax.map(_listener(separator, recording), jnp.arange(separator.channels)).T


@jax.jit
def remainder_of(
    separator: Separator, recording: Recording, removed: Array, with_mean: bool
) -> Array:
    """The recording less the `removed` sources, `(length, channels)`, one channel at a time."""
    listen = _listener(separator, recording)
    taken = jax.lax.map(
        lambda channel: (removed[:, None] * listen(channel)).sum(0), jnp.arange(separator.channels)
    )
    signals, gain = recording.normalised()
    return (gain * signals - taken).T + with_mean * recording.mean()
