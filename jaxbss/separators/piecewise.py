"""The separators of the parts of one recording, between which talkers moved."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxbss.pytree import pytree, static
from jaxbss.separators.base import Separator
from jaxbss.separators.tracked import BoundSeparator
from jaxbss.signals import Recording


@pytree
class PiecewiseSeparator(BoundSeparator):
    """Gives the images of the recording that it was fitted to, and refuses any other.

    Attributes:
        parts: An ordinary separator for each part, all with their sources in one order.
        cuts: The samples where parts start, and where the last one stops.
    """

    reason: ClassVar[str] = (
        "The talkers moved, so no one separator holds for the whole recording. separator.parts has "
        "one for each span between separator.cuts."
    )

    parts: tuple[Separator, ...]
    cuts: tuple[int, ...] = static()

    @property
    def channels(self) -> int:
        return self.parts[0].channels

    def heard(self, recording: Recording, channel: Array) -> Array:
        signals, gain = recording.normalised()
        stops = *self.cuts[1:-1], None
        spans = map(slice, self.cuts, stops)
        parts = [
            part.components(signals[:, span], recording.valid[span], channel)[part.order]
            for part, span in zip(self.parts, spans, strict=True)
        ]
        return gain * jnp.concatenate(parts, 1)
