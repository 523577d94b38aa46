"""Pick the independent channels, fit filters to them, and give the sources as one hears them."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss import checks
from jaxbss.dsp.kernel import held_unless
from jaxbss.dsp.sensors import Sensors, inspect_sensors
from jaxbss.dsp.talkers import count_talkers
from jaxbss.errors import InputError
from jaxbss.methods.base import random_key
from jaxbss.methods.convolutive import ASSUMED_RATE, ConvolutiveMethod, Problem
from jaxbss.pipelines.base import Outcome, Request, compiled, kept_samples, status_of
from jaxbss.pytree import is_traced
from jaxbss.separators.base import Separator
from jaxbss.signals import Recording, centre
from jaxbss.solvers.loop import History, Progress


def run(method: ConvolutiveMethod, request: Request) -> tuple[ConvolutiveMethod, Outcome]:
    """The method with its open settings chosen, and its fit."""
    _, recording, shape, sources, seed, reference, initial, mask, progress, names = request
    if method.adapts and (mask is not None or initial is not None):
        raise InputError(f"{method.name} takes no mask or initial. Use its init and step.")
    if sources and checks.number_of_talkers(sources) is None:
        checks.check_countable("auto", (recording, mask))
    (sensors, kept), rank = _inspect(recording, mask), shape.channels
    if not is_traced(sensors):
        sensors = jax.device_get(sensors)
        checks.check_sensors(sensors, reference, names)
        rank = int(sensors.rank)
    if isinstance(initial, Separator) and sources is None:
        sources = len(initial.order)
    if not isinstance(sources, int):
        counts = (sources or method.counts_talkers) and rank > 2 and not is_traced(sensors)
        sources = _count(request, kept, sensors, rank) if counts else rank
    checks.check_sources(method, sources, rank)
    if initial is not None:
        checks.check_initial(method, initial, shape._replace(sources=sources))
    method = method.resolve(shape._replace(channels=rank, sources=sources))

    # The two are compiled apart because the compiler's peak memory follows the size of one program.
    kind = jax.tree.structure(method), recording.padded.shape, sources, progress
    given, counts_of = (method, recording, kept, sensors), {"rank": rank, "sources": sources}
    fit = compiled(_fit, ("rank", "sources", "progress"), *kind)
    finish = compiled(_finish, ("rank", "sources", "sample_rate"), *kind)
    fitted = fit(*given, seed, initial, **counts_of, progress=progress)
    outcome = finish(*given, *fitted, reference, **counts_of, sample_rate=shape.sample_rate)
    # What is masked rings on in the sources, and would spoil the estimate.
    return method, outcome if mask is None else outcome._replace(quality=None)


@jax.jit
@jax.default_matmul_precision("highest")
def _inspect(recording: Recording, mask: Array | None) -> tuple[Sensors, Array]:
    kept = kept_samples(recording, mask)
    return inspect_sensors(recording.normalised()[0], kept), kept


def _count(request: Request, kept: Array, sensors: Sensors, rank: int) -> int:
    signals = _independent(request.recording, kept, sensors.project[:rank])
    return count_talkers(signals, request.shape.samples, request.shape.sample_rate or ASSUMED_RATE)


@jax.jit
@jax.default_matmul_precision("highest")
def _independent(recording: Recording, kept: Array, project: Array) -> Array:
    return project @ centre(recording.normalised()[0], kept)


def _fit(
    method: ConvolutiveMethod,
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
    # A fit with nothing to separate is arbitrary, and it or its derivative need not be finite.
    method, project, restore, (signals, gain) = held_unless(
        sensors.rank >= 2,
        (method, sensors.project[:rank], sensors.restore[:, :rank], recording.normalised()),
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
    separator, history = method.fit(problem)
    tame = jax.tree.map(lambda a: jnp.where((sensors.rank >= 2) | jnp.isfinite(a), a, 0), separator)
    return tame, history


def _finish(
    method: ConvolutiveMethod,
    recording: Recording,
    kept: Array,
    sensors: Sensors,
    separator: Separator,
    history: History,
    reference: Array | None,
    rank: int,
    sources: int,
    sample_rate: float | None,
) -> Outcome:
    """The sources, loudest first, and the separator of the input in that order."""
    separator = dataclasses.replace(
        separator.behind(sensors.project[:rank], sensors.restore[:, :rank]),
        reference=sensors.reference(reference),
        sample_rate=sample_rate,
    )
    signals, gain = recording.normalised()
    components = separator.components(signals, recording.valid, separator.reference)
    separator = separator.keeping_loudest(components, sources)
    unidentified = jnp.full(sources, method.is_ambiguous(separator, signals, components, kept))
    status = status_of(
        method,
        sensors,
        history,
        sources,
        unidentified=unidentified,
        finite_fit=jnp.isfinite(components.sum()),
        finite_input=jnp.isfinite(recording.padded).all(),
    )
    found, quality = gain * components[separator.order].T, method.quality(components)
    return Outcome(found, separator, history, status, unidentified, quality=quality)
