"""The entrance: check the input, pick the method, run it, and return a `Separation`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss import checks
from jaxbss.dsp.sensors import Sensors, inspect_sensors
from jaxbss.methods.base import Method, Problem, Shape, random_key
from jaxbss.pytree import is_traced
from jaxbss.separation import Separation, Status
from jaxbss.separators.base import Separator
from jaxbss.settings import Setting
from jaxbss.signals import Recording, centre, padded_length, require_finite, shaped_as_columns, trim
from jaxbss.solvers.loop import History, Progress

# A program takes up to 2,000 memory mappings on a CPU, and Linux stops a process at 65,530.
_MOST_PROGRAMS = 16


def separate(
    x: Any,
    method: str | Method | None = None,
    *,
    sample_rate: float | None = None,
    sources: int | None = None,
    seed: int | Array = 0,
    reference: int | None = None,
    initial: Separator | None = None,
    mask: Any = None,
    **settings: Any,
) -> Separation:
    """Recover the sources of a multichannel recording.

    With `method` and `sources` given, it can be traced by `jit`, `vmap` and `grad`. Faults in
    traced values are then reported by `result.status`, and not raised.

    Args:
        x: Any real array, `(samples, channels)`.
        method: A name from `jaxbss.METHODS` or a method object. Left out, audio at 8 kHz or more
            gets `"multiscale"`.
        sample_rate: Samples per second. Default windows follow it, and assume 16 kHz without it.
        sources: How many to find. Left out, the number of independent channels.
        seed: Seeds the random start. The same input, seed and device give the same output.
        reference: The channel at which sources are heard. Left out, the first that is not dead.
        initial: A separator to start from.
        mask: `(samples,)` booleans, True for samples to leave out of the fit.
        **settings: Replace the method's settings, such as `window=4096`.

    Raises:
        InputError: The input or a setting cannot be used. The message says why.
    """
    return run(
        x,
        method,
        sample_rate=sample_rate,
        sources=sources,
        seed=seed,
        reference=reference,
        settings=settings,
        initial=initial,
        mask=mask,
    )


def run(
    x: Any,
    method: str | Method | None,
    *,
    sample_rate: float | None,
    sources: int | None,
    seed: int | Array,
    reference: int | None,
    settings: dict[str, Any],
    initial: Separator | None = None,
    mask: Any = None,
    pad: Callable[[int], int] = padded_length,
    progress: Progress | None = None,
) -> Separation:
    """`separate`, with a choice of padding and reports of progress. Neither changes the result."""
    columns = shaped_as_columns(x)
    samples, channels = columns.shape
    checks.check_layout(samples, channels)
    if sample_rate is not None:
        sample_rate = checks.SAMPLE_RATE.check_static("sample_rate", sample_rate)
    method = checks.choose_method(method, sample_rate, channels).with_settings(**settings)
    if sources is not None:
        sources = checks.SOURCES.check_static("sources", sources)
    if reference is not None:
        reference = Setting(int, "", 0, channels - 1).check_static("reference", reference)
    seed = checks.SEED.check("seed", seed)
    shape = Shape(samples, channels, sources or channels, sample_rate)
    method.check_size(shape)

    recording = Recording.of(require_finite(columns), pad(samples))
    method.check_values(columns)
    if mask is not None:
        mask = checks.padded_mask(mask, samples, recording.padded.shape[1])
        if not is_traced(mask):
            method.check_size(shape._replace(samples=samples - int(mask.sum())))
    (sensors, kept), rank = _inspect(recording, mask), channels
    if not is_traced(sensors):
        sensors = jax.device_get(sensors)
        checks.check_sensors(sensors, reference)
        rank = int(sensors.rank)
    sources = sources or rank
    checks.check_sources(method, sources, rank)
    if initial is not None:
        checks.check_initial(method, initial, shape._replace(sources=sources))
    method = method.resolve(shape._replace(channels=rank, sources=sources))

    fit, finish = _compiled(jax.tree.structure(method), recording.padded.shape, sources, progress)
    separator, history = fit(
        method, recording, kept, sensors, seed, initial, rank, sources, progress
    )
    outcome = finish(
        method, recording, kept, sensors, separator, history, reference, rank, sources, sample_rate
    )
    (separated, separator, status), (costs, iterations, converged) = outcome, history
    result = Separation(
        sources=trim(separated, samples),
        separator=separator,
        method=method,
        costs=costs,
        iterations=iterations,
        converged=converged,
        status=status,
        recording=recording,
    )
    if is_traced(outcome):
        return result
    result = dataclasses.replace(
        result,
        costs=trim(costs, int(iterations)),
        iterations=int(iterations),
        converged=bool(converged),
        status=Status(int(status)),
    )
    checks.check_result(result)
    return result


@jax.jit
@jax.default_matmul_precision("highest")
def _inspect(recording: Recording, mask: Array | None) -> tuple[Sensors, Array]:
    kept = recording.valid
    if mask is not None:
        kept &= ~jax.lax.optimization_barrier(mask)
    return inspect_sensors(recording.normalised()[0], kept), kept


@functools.lru_cache(maxsize=_MOST_PROGRAMS)
def _compiled(*kind: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """`_fit` and `_finish`, jitted anew for each `kind` of call, so that old programs are freed.

    They are apart because the compiler's peak memory follows the size of one program. Only the fit
    is slow to compile, so all that it can do without is left to the other.
    """
    return (
        jax.jit(functools.partial(_fit), static_argnames=("rank", "sources", "progress")),
        jax.jit(functools.partial(_finish), static_argnames=("rank", "sources", "sample_rate")),
    )


@jax.default_matmul_precision("highest")
def _fit(
    method: Method,
    recording: Recording,
    kept: Array,
    sensors: Sensors,
    seed: Array,
    initial: Separator | None,
    rank: int,
    sources: int,
    progress: Progress | None,
) -> tuple[Separator, History]:
    """The separator of the `rank` independent channels at unit variance."""
    # A fit with nothing to separate is arbitrary, and its derivative need not even be finite.
    project, restore, (signals, gain) = jax.tree.map(
        lambda value: jnp.where(sensors.rank >= 2, value, jax.lax.stop_gradient(value)),
        (sensors.project[:rank], sensors.restore[:, :rank], recording.normalised()),
    )
    fitted = centre(signals, kept)
    guide = None
    if initial is not None:
        guide = initial.components(fitted, kept, sensors.first_live)[initial.order]
        initial = initial.behind(restore, project)
    problem = Problem(
        signals=project @ fitted,
        kept=kept,
        key=random_key(seed),
        project=project,
        gain=gain,
        initial=initial,
        guide=guide,
        sources=sources,
        progress=progress,
    )
    return method.fit(problem)


@jax.default_matmul_precision("highest")
def _finish(
    method: Method,
    recording: Recording,
    kept: Array,
    sensors: Sensors,
    separator: Separator,
    history: History,
    reference: Array | None,
    rank: int,
    sources: int,
    sample_rate: float | None,
) -> tuple[Array, Separator, Array]:
    """The sources, loudest first, the separator of the input in that order, and the status."""
    live = sensors.first_live
    separator = dataclasses.replace(
        separator.behind(sensors.project[:rank], sensors.restore[:, :rank]),
        reference=live if reference is None else jnp.asarray(reference, live.dtype),
        sample_rate=sample_rate,
    )
    signals, gain = recording.normalised()
    components = separator.components(signals, recording.valid, separator.reference)
    separator = separator.keeping_loudest(components, sources)
    faults = {
        Status.NOT_CONVERGED: ~history.converged & (method.tolerance > 0),
        Status.UNIDENTIFIABLE: method.is_ambiguous(separator, signals, components, kept),
        Status.DIVERGED: ~(jnp.isfinite(components.sum()) & jnp.isfinite(history.costs[-1])),
        Status.RANK_TOO_LOW: (sensors.rank < sources) & (not method.underdetermined),
        Status.NOTHING_TO_SEPARATE: sensors.rank < 2,
        Status.NOT_FINITE: ~jnp.isfinite(recording.padded).all(),
    }
    status = jnp.array([int(code) * found for code, found in faults.items()]).max()
    return gain * components[separator.order].T, separator, status
