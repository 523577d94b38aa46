"""The sources and the drifting mixing of one recording."""

from typing import Any, ClassVar, NoReturn, Self

import jax.numpy as jnp
from jax import Array

from jaxbss.errors import InputError
from jaxbss.pytree import pytree
from jaxbss.separators.base import Separator
from jaxbss.signals import Recording


@pytree
class BoundSeparator(Separator):
    """Holds only for the recording that it was fitted to."""

    reason: ClassVar[str]

    @property
    def linear(self) -> bool:
        return False

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        """Say why it cannot be used on other data."""
        raise InputError(self.reason)

    def components(self, signals: Array, valid: Array, channel: Array) -> Array:
        self.refuse()

    def behind(self, project: Array, restore: Array) -> Self:
        self.refuse()

    def is_consistent(self) -> bool:
        self.refuse()

    def record(self, x: Any, pad: Any = None) -> tuple[Recording, int]:
        self.refuse()


@pytree
class TrackedSeparator(BoundSeparator):
    """Gives the images of the recording that it was fitted to, and refuses any other.

    Attributes:
        mixing: `(samples, channels, sources)`, the posterior mean.
        sources: `(samples, sources)`.
    """

    reason: ClassVar[str] = (
        "A drifting mixing matrix holds only for the samples that it was fitted to, so there "
        "is no separator to apply or save. For a stream, see jaxbss.NSICASMC().init."
    )

    mixing: Array
    sources: Array

    @property
    def channels(self) -> int:
        return self.mixing.shape[-2]

    def heard(self, recording: Recording, channel: Array) -> Array:
        return _padded(self.mixing[:, channel] * self.sources, recording).T

    def render_sources(self, recording: Recording) -> Array:
        return _padded(self.sources, recording)


def _padded(columns: Array, recording: Recording) -> Array:
    return jnp.pad(columns, ((0, recording.padded.shape[1] - len(columns)), (0, 0)))
