"""What the instantaneous methods share."""

import abc
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.relative import White
from jaxbss.dsp.matrices import orthonormalise
from jaxbss.errors import InputError
from jaxbss.memory import MOST_BYTES, check_memory
from jaxbss.methods.base import Method, Shape, random_key
from jaxbss.pytree import pytree, static
from jaxbss.separators.instantaneous import InstantaneousSeparator
from jaxbss.solvers.loop import ITERATIONS, TOLERANCE, History, Progress

GRADIENT_TOLERANCE = TOLERANCE._replace(
    summary="Stop when no entry of the relative gradient is larger; 0 runs every iteration."
)
_BYTES_PER_VALUE = 16


@pytree
class Whitened:
    """A checked recording, ready to fit.

    Attributes:
        mixing: `(channels, sources)`: gives the centred input, in its own units, from `white`.
        initial: A `(sources, sources)` unmixing of `white` to start from, if any.
    """

    white: White
    mixing: Array
    initial: Array | None
    seed: Array
    progress: Progress | None = static()

    def start(self, orthogonal: bool, otherwise: Array | None = None) -> Array:
        """`initial` if there is one, else `otherwise` or a random rotation."""
        if self.initial is not None:
            return orthonormalise(unit_rows(self.initial)) if orthogonal else self.initial
        if otherwise is not None:
            return otherwise
        size = len(self.white.signals)
        draw = jax.random.normal(random_key(self.seed), (size, size), self.mixing.dtype)
        return jnp.linalg.qr(draw)[0]


class Fit(NamedTuple):
    """An unmixing of the white signals, how it was found, and which rows are still arbitrary."""

    unmixing: Array  # (sources, sources)
    history: History
    unidentified: Array  # (sources,)


@pytree
class InstantaneousMethod(Method):
    """A method that unmixes whitened signals with one matrix."""

    most_channels: ClassVar[int] = 1024
    most_sources: ClassVar[int] = 1024
    starts_from: ClassVar[type] = InstantaneousSeparator
    reduces: ClassVar[bool] = True  # whether it is given only as many signals as sources

    iterations: int = ITERATIONS.field(1000)
    tolerance: float | Array = GRADIENT_TOLERANCE.field(1e-6)

    def check_size(self, shape: Shape) -> None:
        super().check_size(shape)
        if shape.samples <= shape.channels:
            raise InputError(
                f"The input is too short to separate: {shape.samples} samples, where "
                f"{shape.channels} channels need at least {shape.channels + 1}."
            )
        needed = _BYTES_PER_VALUE * shape.samples * shape.channels
        if needed > MOST_BYTES:
            most = int(shape.samples * MOST_BYTES / needed)
            check_memory(needed, f"Fit on at most {most} samples, and apply that to the rest.")

    @property
    def takes_gaps(self) -> bool:
        """Whether it can be given zeros in place of padding and masked samples."""
        return True

    def resolve(self, shape: Shape) -> Self:
        return self

    @abc.abstractmethod
    def fit(self, problem: Whitened) -> Fit:
        """Unmix `problem.white`. Pure and traceable."""

    def limits(self, problem: Whitened) -> dict[str, Any]:
        """The arguments that end a solver's loop, and report on it."""
        return {
            "iterations": self.iterations,
            "tolerance": self.tolerance,
            "progress": problem.progress,
        }


def unit_rows(matrix: Array) -> Array:
    """Scale each row to length 1, which gives its output of white signals unit variance."""
    return matrix * jax.lax.rsqrt((matrix**2).sum(1, keepdims=True))
