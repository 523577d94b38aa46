"""What a pipeline takes and gives."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.bayes.posterior import Posterior
from jaxbss.dsp.sensors import Sensors
from jaxbss.methods.base import Method, Shape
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


@functools.lru_cache(maxsize=_MOST_PROGRAMS)
def compiled(function: Callable[..., Any], static: tuple[str, ...], *kind: Any) -> Any:
    """`function`, jitted anew for each `kind` of call, so that old programs are freed."""
    return jax.jit(jax.default_matmul_precision("highest")(function), static_argnames=static)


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
