"""Whiten the channels, unmix them with one matrix, and put the sources in a standard form."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss import checks
from jaxbss.costs.relative import White
from jaxbss.dsp.batching import in_groups
from jaxbss.dsp.chunks import map_chunks
from jaxbss.dsp.counting import CRITERIA, count_for_share, count_sources
from jaxbss.dsp.kernel import held_unless, kernel
from jaxbss.dsp.whitening import Survey, rounding_steps, survey
from jaxbss.errors import InputError
from jaxbss.methods.instantaneous.base import InstantaneousMethod, Whitened, unit_rows
from jaxbss.methods.instantaneous.identifiability import is_white_noise
from jaxbss.pipelines.base import Outcome, Request, compiled, kept_samples, status_of
from jaxbss.pytree import is_traced
from jaxbss.separators.base import sources_of
from jaxbss.separators.instantaneous import InstantaneousSeparator
from jaxbss.signals import Recording, peak_normalise
from jaxbss.solvers.loop import History, Progress

_Fitted = tuple[InstantaneousSeparator, History, Array, Array]  # as in `Outcome`


def run(method: InstantaneousMethod, request: Request) -> tuple[InstantaneousMethod, Outcome]:
    """The method with its open settings chosen, and its fit."""
    recording, mask, shape = request.recording, request.mask, request.shape
    surveyed, rank = surveyed_rank(request)
    initial, sources = checks.initial_unmixing(method, request.initial, shape), request.sources
    if isinstance(sources, str):
        checks.check_countable(sources, surveyed)
        sources = _count(request, surveyed, rank, sources)
    sources = sources or (rank if initial is None else len(initial))
    checks.check_sources(method, sources, rank)
    checks.check_initial_sources(initial, sources)
    method = method.resolve(shape._replace(channels=rank, sources=sources))
    static = {
        "whitened": sources if method.reduces else rank,
        "sources": sources,
        "gathered": None if method.takes_gaps else _kept_count(request),
        "sample_rate": shape.sample_rate,
        "progress": request.progress,
    }
    kind = jax.tree.structure(method), recording.padded.shape, *static.values()
    fit = compiled(_fit, tuple(static), *kind)
    given = method, recording, mask, surveyed, request.seed, initial, request.reference
    separator, *findings = fit(*given, **static)
    # Apart from the fit, so that its white copy of the data is gone before the sources are made.
    return method, Outcome(sources_of(separator, recording), separator, *findings)


def surveyed_rank(request: Request) -> tuple[Survey, int]:
    """The survey and the rank, with a warning if that is not full. Traced, it is taken to be."""
    recording, mask, shape = request.recording, request.mask, request.shape
    columns, rank = request.columns, shape.channels
    steps = np.zeros(rank) if is_traced(columns) else rounding_steps(columns)
    floating = columns.dtype.kind == "f" and columns.dtype.itemsize <= recording.padded.itemsize
    surveyed, found = _survey(recording, mask, steps.astype(recording.padded.dtype), floating)
    if not is_traced(found) and (rank := int(found)) < shape.channels:
        checks.check_sensors(
            jax.device_get(surveyed.sensors), request.reference, request.names, depth=2
        )
    return surveyed, rank


@jax.jit(static_argnums=3)
@jax.default_matmul_precision("highest")
def _survey(
    recording: Recording, mask: Array | None, steps: Array, floating: bool
) -> tuple[Survey, Array]:
    signals, offset = recording.padded, floating * recording.offset[0]
    surveyed = in_groups(survey, signals.size)(signals, _weights(recording, mask), steps, offset)
    return surveyed, surveyed.sensors.rank


@kernel
def _weights(recording: Recording, mask: Array | None) -> Array:
    """The kept samples as 1 and the rest as 0. Multiplying is much faster than choosing."""
    return kept_samples(recording, mask).astype(recording.padded.dtype)


def _whiten(recording: Recording, mask: Array | None, surveyed: Survey, whitener: Array) -> White:
    kept = _weights(recording, mask)
    signals = map_chunks(
        lambda *chunk: whitener @ surveyed.standardise(*chunk), recording.padded, kept, axis=1
    )
    return White.of(signals, kept)


def _kept_count(request: Request) -> int:
    if is_traced(request.mask):
        raise InputError("Your cost is given only the kept samples, so mask cannot be traced.")
    return request.shape.samples - (0 if request.mask is None else int(request.mask.sum()))


def _count(request: Request, surveyed: Survey, rank: int, criterion: str) -> int:
    factor, last_is_noise = _for_counting(request.recording, request.mask, surveyed, rank)
    if criterion not in CRITERIA:
        return min(count_for_share(np.asarray(factor), float(criterion)), rank)
    count = count_sources(np.asarray(factor), rank, _kept_count(request), criterion)
    # One eigenvalue is always a level floor, and white sources are too. Neither shows noise.
    if count == 0 or (count == rank - 1 and not last_is_noise):
        return rank
    return count


@jax.jit(static_argnums=3)
@jax.default_matmul_precision("highest")
def _for_counting(
    recording: Recording, mask: Array | None, surveyed: Survey, rank: int
) -> tuple[Array, Array]:
    weakest = surveyed.principal(rank)[0][-1:]
    factor = peak_normalise(surveyed.deviation)[0][:, None] * surveyed.independent_factor
    return factor, is_white_noise(_whiten(recording, mask, surveyed, weakest))


def _fit(
    method: InstantaneousMethod,
    recording: Recording,
    mask: Array | None,
    surveyed: Survey,
    seed: Array,
    initial: Array | None,
    reference: Array | None,
    whitened: int,
    sources: int,
    gathered: int | None,
    sample_rate: float | None,
    progress: Progress | None,
) -> _Fitted:
    sensors = surveyed.sensors
    # A fit of too few channels is arbitrary, and its derivative need not even be finite.
    enough = sensors.rank >= max(sources, 2)
    method, recording, surveyed = held_unless(enough, (method, recording, surveyed))
    whitener, restore = surveyed.whitening(whitened)
    restore *= surveyed.deviation[:, None]
    white = _whiten(recording, mask, surveyed, whitener)
    if gathered is not None:
        (kept,) = jnp.nonzero(white.kept, size=gathered)
        white = White.of(white.signals[:, kept], white.kept[kept])
    problem = Whitened(
        white=white,
        mixing=restore,
        initial=None if initial is None or not method.reduces else initial @ restore,
        seed=seed,
        progress=progress,
    )
    rows, history, unidentified = method.fit(problem)
    rows = unit_rows(rows)
    usable = enough | jnp.isfinite(jnp.linalg.slogdet(jax.lax.stop_gradient(rows))[1])
    rows = jnp.where(usable, rows, jnp.eye(len(rows), dtype=rows.dtype))
    mixing = restore @ jnp.linalg.inv(rows)
    order, signs = standard_form(jax.lax.stop_gradient(mixing), sources)
    root = jax.lax.rsqrt(surveyed.deviation)
    separator = InstantaneousSeparator(
        unmixing=signs[:, None] * rows[order] @ whitener * root * root,
        mixing=mixing[:, order] * signs,
        origin=recording.offset.at[1].add(surveyed.mean),
        units=surveyed.units,
        reference=sensors.reference(reference),
        order=jnp.arange(sources),
        sample_rate=sample_rate,
        names=(),
    )
    status = status_of(
        method,
        sensors,
        history,
        sources,
        unidentified=unidentified[order],
        finite_fit=jnp.isfinite(mixing).all(),
        finite_input=jnp.isfinite(recording.offset[0] + surveyed.mean + surveyed.deviation).all(),
    )
    return separator, history, status, unidentified[order]


def standard_form(mixing: Array, count: int) -> tuple[Array, Array]:
    """The `count` columns of most power, and the signs that make their largest entries positive."""
    order = jnp.argsort(-(peak_normalise(mixing)[0] ** 2).sum(0))[:count]
    columns = mixing[:, order]
    return order, jnp.where(columns.max(0) < -columns.min(0), -1, 1).astype(mixing.dtype)
