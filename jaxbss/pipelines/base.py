"""What a pipeline takes and gives."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.bayes.posterior import Posterior
from jaxbss.dsp.batching import in_groups
from jaxbss.dsp.sensors import Sensors
from jaxbss.memory import check_memory, make_room
from jaxbss.methods.base import Method, Shape
from jaxbss.pytree import is_traced
from jaxbss.separation import Status
from jaxbss.separators.base import Separator
from jaxbss.signals import Recording
from jaxbss.solvers.loop import History, Progress

# A program takes up to 2,000 memory mappings on a CPU, and Linux stops a process at 65,530.
_MOST_PROGRAMS = 32


class Request(NamedTuple):
    """The arguments of `separate`, checked as far as they can be without the data's rank."""

    columns: Any
    recording: Recording
    shape: Shape
    sources: int | str | None
    seed: int | Array
    reference: int | None
    initial: Any
    mask: Any
    progress: Progress | None
    names: Sequence[str]


class Outcome(NamedTuple):
    """A fit, still padded."""

    sources: Array
    separator: Separator
    history: History
    status: Array
    unidentified: Array
    posterior: Posterior | None = None
    quality: Array | None = None


class _Program:
    """A jitted fit, which refuses to run if the compiler finds that it takes too much memory.

    Methods refuse too much data sooner. This covers every combination of their settings.
    """

    def __init__(self, function: Callable[..., Any], static: tuple[str, ...]) -> None:
        @jax.default_matmul_precision("highest")
        def grouped(method: Method, recording: Recording, *traced: Any, **static: Any) -> Any:
            values = recording.padded.size * method.expansion
            return in_groups(functools.partial(function, **static), values)(
                method, recording, *traced
            )

        grouped.__name__ = function.__name__
        self.jitted, self.checked = jax.jit(grouped, static_argnames=static), False

    def __call__(self, *arguments: Any, **static: Any) -> Any:
        if not self.checked and not is_traced(arguments):
            jax.block_until_ready(arguments)  # or the compiler's memory adds to the last program's
            memory: Any = self.jitted.lower(*arguments, **static).compile().memory_analysis()
            needed = memory.temp_size_in_bytes + memory.output_size_in_bytes
            check_memory(
                needed,
                "Use fewer samples or channels, or settings nearer their defaults.",
            )
            make_room(needed)
            self.checked = True
        return self.jitted(*arguments, **static)


@functools.lru_cache(maxsize=_MOST_PROGRAMS)
def compiled(function: Callable[..., Any], static: tuple[str, ...], *kind: Any) -> _Program:
    """`function`, jitted anew for each `kind` of call, so that old programs are freed."""
    return _Program(function, static)


def kept_samples(recording: Recording, mask: Array | None) -> Array:
    """`(length,)`: which samples are neither padding nor masked."""
    if mask is None:
        return recording.valid
    return recording.valid & ~jax.lax.optimization_barrier(mask)


def status_of(
    method: Method,
    sensors: Sensors,
    history: History,
    sources: int,
    *,
    unidentified: Array,
    finite_fit: Array,
    finite_input: Array,
) -> Array:
    """The gravest `Status` that applies."""
    faults = {
        Status.NOT_CONVERGED: ~history.converged & (method.tolerance > 0),
        Status.UNIDENTIFIABLE: unidentified.any(),
        Status.DIVERGED: ~(finite_fit & jnp.isfinite(history.costs[-1])),
        Status.RANK_TOO_LOW: (sensors.rank < sources) & (not method.underdetermined),
        Status.NOTHING_TO_SEPARATE: sensors.rank < 2,
        Status.NOT_FINITE: ~finite_input,
    }
    return jnp.array([int(code) * found for code, found in faults.items()]).max()
