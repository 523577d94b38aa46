"""The state of a stream, and an adaptive algorithm as a separator of whole recordings."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.errors import InputError
from jaxbss.online.base import Adapter
from jaxbss.pytree import is_traced, pytree, static
from jaxbss.separators.projected import ProjectedSeparator
from jaxbss.signals import as_block, working_type

# Blocks are padded to one of these lengths, so that a new length is seldom a new compilation.
_LENGTHS = (1024, 16_384)
_LARGEST = 1e15


class Origin(NamedTuple):
    """What sets the shapes in a stream's state."""

    method: str
    settings: tuple[tuple[str, Any], ...]
    channels: int
    sources: int
    sample_rate: float | None


@pytree
class Stream:
    """All that an online method carries from block to block. A pytree of fixed size."""

    adapter: Adapter
    origin: Origin = static()

    @property
    def latency(self) -> int:
        """The samples by which the sources are late."""
        return self.adapter.latency

    def step(self, block: Any) -> tuple[Self, Any]:
        """The state after `(samples, channels)`, and as many samples of the sources."""
        block = as_block(block, channels := self.origin.channels)
        if is_traced((block, self.adapter)):
            adapter, sources = self.adapter.advance(jnp.asarray(block, float).T, len(block))
            return dataclasses.replace(self, adapter=adapter), sources.T
        if np.abs(block).max(initial=0) > _LARGEST:
            raise InputError(
                f"The block has values over {_LARGEST:g}. Is it read in the right format?"
            )
        adapter, parts = self.adapter, [np.zeros((0, self.origin.sources), working_type())]
        for start in range(0, len(block), _LENGTHS[-1]):
            part = block[start : start + _LENGTHS[-1]]
            padded = np.zeros((channels, _LENGTHS[len(part) > _LENGTHS[0]]), working_type())
            padded[:, : len(part)] = part.T
            adapter, sources = _advance(adapter, padded, len(part))
            parts.append(np.asarray(sources).T[: len(part)])
        return dataclasses.replace(self, adapter=adapter), np.concatenate(parts)


@jax.jit
@jax.default_matmul_precision("highest")
def _advance(adapter: Adapter, signals: Array, count: Array) -> tuple[Adapter, Array]:
    return adapter.advance(signals, count)


@pytree
class AdaptiveSeparator(ProjectedSeparator):
    """Runs an online method over each input from its start, and takes out its latency."""

    start: Stream

    def components(self, signals: Array, valid: Array, channel: Array) -> Array:
        adapter = dataclasses.replace(self.start.adapter, pickup=self.restore[channel])
        padded = jnp.pad(self.project @ signals, ((0, 0), (0, adapter.latency)))
        return adapter.advance(padded, padded.shape[1])[1][:, adapter.latency :] * valid

    def is_consistent(self) -> bool:
        rank, channels = self.project.shape
        return (
            rank == self.start.origin.channels
            and self.restore.shape == (channels, rank)
            and self.indices_are_within(self.start.origin.sources)
        )
