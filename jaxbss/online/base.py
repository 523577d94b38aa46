"""What the adaptive algorithms share."""

import abc
from collections.abc import Callable
from typing import NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.pytree import pytree

Carry = TypeVar("Carry")

_PAUSE = 0.01  # power at this share of the usual counts by half
_SURGE, _TINY = 100, 1e-30
_CLEAR_SIGN, _CUBE_LIMIT = 0.02, 3.0


@pytree
class Adapter(abc.ABC):
    """An algorithm's settings and state.

    Attributes:
        pickup: `(channels,)`. Sources are given as this sum of the channels hears them.
    """

    pickup: Array

    @property
    def latency(self) -> int:
        """The samples by which its outputs are late."""
        return 0

    @abc.abstractmethod
    def advance(self, signals: Array, count: int | Array) -> tuple[Self, Array]:
        """Take in the first `count` samples of `(channels, length)`. Gives `(sources, length)`."""


class Level(NamedTuple):
    """A stream's usual power. Pauses do not count, so that nothing is forgotten in them."""

    power: Array
    seen: Array  # how many steps it is a mean of

    @classmethod
    def unknown(cls) -> Self:
        """Before any sample."""
        return cls(jnp.zeros((), float), jnp.zeros((), float))

    @property
    def scale(self) -> Array:
        """The factor that brings the stream to unit power."""
        return jax.lax.rsqrt(self.power + _TINY)

    def after(self, power: Array, memory: Array | float) -> tuple["Level", Array, Array]:
        """The level after a step of that `power`, how much it counts, and its share of a mean."""
        audible = power / (power + _PAUSE * self.power + _TINY)
        seen = self.seen + audible * (1 - self.seen / memory)
        share = audible / (seen + 1e-6)
        mean = jnp.maximum(self.power + share * (power - self.power), power / _SURGE)
        return Level(mean, seen), audible, share


class Front(NamedTuple):
    """The mean and level of a stream, sample by sample."""

    mean: Array
    level: Level

    @classmethod
    def unknown(cls, channels: int) -> Self:
        """Before any sample."""
        return cls(jnp.zeros(channels), Level.unknown())

    def after(self, sample: Array, memory: float) -> tuple["Front", Array, Array]:
        """The front after `sample`, the sample less the mean, and how much it counts."""
        first = self.level.seen == 0
        centred = sample - jnp.where(first, sample * (1 - 1e-3), self.mean)
        centred = jnp.where(sample.any(), centred, 0)  # digital silence has no offset
        level, audible, share = self.level.after((centred**2).mean(), memory)
        return Front(jnp.where(first, sample, self.mean + share * centred), level), centred, audible


def by_sample(
    step: Callable[[Carry, Array], tuple[Carry, Array]],
    state: Carry,
    signals: Array,
    count: int | Array,
) -> tuple[Carry, Array]:
    """`advance`, for an algorithm with a `step` for each sample."""
    if isinstance(count, int):
        state, outputs = jax.lax.scan(step, state, signals.T)
        return state, outputs.T

    def visit(time: Array, carry: tuple[Carry, Array]) -> tuple[Carry, Array]:
        state, output = step(carry[0], signals[:, time])
        return state, carry[1].at[time].set(output)

    sources = jax.eval_shape(step, state, signals[:, 0])[1].size
    state, outputs = jax.lax.fori_loop(
        0, count, visit, (state, jnp.zeros((signals.shape[1], sources)))
    )
    return state, outputs.T


def product(left: Array, right: Array) -> Array:
    """A matrix times a matrix or vector. Both are too small for a library call to pay."""
    return (left * right).sum(1) if right.ndim == 1 else (left[:, :, None] * right).sum(1)


def refined_inverse(inverse: Array, matrix: Array) -> Array:
    """A Newton step, which keeps up with a `matrix` that moves a little each time."""
    return 2 * inverse - product(inverse, product(matrix, inverse))


def score(tails: Array, outputs: Array) -> Array:
    """A nonlinearity that suits each of the unit-variance `outputs`, given its `peakedness`."""
    heavy = jax.nn.sigmoid(tails / _CLEAR_SIGN)
    light = jnp.clip(outputs, -_CUBE_LIMIT, _CUBE_LIMIT) ** 3 / 2
    return heavy * jnp.tanh(2 * outputs) + (1 - heavy) * light


def peakedness(old: Array, outputs: Array, share: Array) -> Array:
    """A running mean that is positive for heavy tails and negative for light, at unit variance."""
    bent = jnp.tanh(outputs)
    return old + share * (1 - bent**2 - outputs * bent - old)
