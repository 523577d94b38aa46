"""Standardise the channels, track their mixing, and put the draws in the input's units."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss import checks
from jaxbss.bayes.draw import Data
from jaxbss.bayes.posterior import Posterior
from jaxbss.bayes.prior import Prior
from jaxbss.costs.relative import White
from jaxbss.dsp.batching import any_member
from jaxbss.dsp.whitening import Survey
from jaxbss.errors import InputError
from jaxbss.methods.base import random_key
from jaxbss.methods.bayesian.levelling import has_memory
from jaxbss.methods.bayesian.recipes import DriftingMethod, Track
from jaxbss.methods.instantaneous.identifiability import gaussian
from jaxbss.pipelines.base import Outcome, Request, kept_samples, status_of
from jaxbss.pipelines.instantaneous import standard_form, surveyed_rank
from jaxbss.pytree import either, is_traced
from jaxbss.separators.tracked import TrackedSeparator
from jaxbss.signals import Recording, centre

_BLOCKS, _SIGNIFICANT = 10, 6
_COMPARABLE = 3.0
_MARDIA = 3  # standard errors
_LEAST_SILENCE = 8  # equal samples in a row
_SPIKE, _FEWEST_PEAKS, _SAMPLES_PER_PEAK = 2.5, 3, 300


def run(method: DriftingMethod, request: Request) -> tuple[DriftingMethod, Outcome]:
    """The method with its open settings chosen, and its fit."""
    asked = request.sources
    if request.initial is not None or isinstance(asked, str):
        raise InputError(f"{method.name} takes no initial separator, and cannot count its sources.")
    request = request._replace(mask=_misleading(request.recording, request.mask))
    surveyed, rank = surveyed_rank(request)
    given = method.prior
    sources = asked or (given.sources if given else rank)
    if given and (given.sources != sources or method.switching > given.switching or method.level):
        raise InputError(
            "With a prior, give sources and switching in the prior alone, and no level."
        )
    checks.check_sources(method, sources, rank)
    method = method.resolve(request.shape._replace(channels=rank, sources=sources))
    prior = (given or Prior(sources=sources, switching=method.switching)).checked(rank)
    standardised = functools.partial(
        _standardise, request.recording, request.mask, surveyed, prior, request.shape.samples, rank
    )
    # Known levels are in the input's units, and so is the unit length of levelled columns.
    in_units = prior.noise is not None or prior.drift is not None
    plain = standardised(math.inf if in_units else 1.0)

    def fit(level: bool) -> tuple[Track, Data, Array]:
        data, restore = standardised(_COMPARABLE) if level else plain
        levelled = dataclasses.replace(method, level=level)
        return levelled.fit(random_key(request.seed), data), data, restore

    level: Any = method.level
    if level is None:
        level = not given and has_memory(plain[0])
    if is_traced(level):
        track, data, restore = _either_fit(level, fit)
    else:
        track, data, restore = fit(bool(level))
        method = dataclasses.replace(method, level=bool(level))
    separator, posterior, unidentified = _finish(
        track, data, restore, surveyed, request.reference, request.shape.sample_rate
    )
    status = status_of(
        method,
        surveyed.sensors,
        track.history,
        sources,
        unidentified=unidentified,
        finite_fit=jnp.isfinite(separator.sources).all(),
        finite_input=jnp.isfinite(request.recording.padded).all(),
    )
    return method, Outcome(
        separator.sources, separator, track.history, status, unidentified, posterior
    )


def _either_fit(level: Array, fit: Callable[[bool], tuple[Track, Data, Array]]) -> Any:
    """`fit(level)` for a traced flag. A batch skips the kind that none of its members needs."""
    plain = jax.jit(functools.partial(fit, False))
    blank = jax.tree.map(jnp.zeros_like, plain.eval_shape())

    def levelled() -> tuple[Track, Data, Array]:
        track, data, restore = fit(True)
        unknown = jax.tree.map(lambda value: value + jnp.nan, blank[0].log_evidence)
        return track._replace(log_evidence=unknown), data, restore

    return either(
        level,
        jax.lax.cond(any_member(level), levelled, lambda: blank),
        jax.lax.cond(any_member(~level), plain, lambda: blank),
    )


@jax.jit
def _misleading(recording: Recording, mask: Array | None) -> Array:
    """`mask`, digital silence, and the few samples far above all other peaks.

    The model would explain each of those by throwing the path off.
    """
    kept, signals = kept_samples(recording, mask), recording.padded
    repeats, run = (jnp.diff(signals) == 0).all(0), jnp.ones(_LEAST_SILENCE)
    starts = jnp.convolve(repeats, run[1:], "valid") > _LEAST_SILENCE - 1.5
    silent = jnp.convolve(starts, run) > 0.5
    kept &= ~silent | (silent | ~kept).all()
    sizes = jnp.abs(signals) * kept
    peaks = jnp.maximum(kept.sum() // _SAMPLES_PER_PEAK, _FEWEST_PEAKS)
    usual = jnp.sort(sizes)[:, -peaks, None]
    return ~kept | ((sizes > _SPIKE * usual) & (usual > 0)).any(0)


@jax.jit(static_argnums=(4, 5))
@jax.default_matmul_precision("highest")
def _standardise(
    recording: Recording,
    mask: Array | None,
    surveyed: Survey,
    prior: Prior,
    samples: int,
    rank: int,
    spread: float,
) -> tuple[Data, Array]:
    """The independent channels near unit variance, and the matrix that gives the input from them.

    They keep their relative levels, to within a factor of `spread`.
    """
    kept = kept_samples(recording, mask)[:samples].astype(recording.padded.dtype)
    project, restore = surveyed.sensors.project[:rank], surveyed.sensors.restore[:, :rank]
    weights = project.max(1)
    common = jnp.exp(jnp.log(weights).mean())
    ratios = jnp.clip(common / weights, 1 / spread, spread)
    project, restore = project * ratios[:, None], restore / ratios
    known = {name: getattr(prior, name) for name in ("noise", "drift")}
    prior = dataclasses.replace(prior, **jax.tree.map(lambda level: level * common * common, known))
    x = project @ (recording.padded[:, :samples] - surveyed.mean[:, None])
    # The sources' own chance mean is signal, and taking it out would cap their quality near 24 dB.
    mean = project @ (recording.offset.sum(0) + surveyed.mean)
    members = kept * (jnp.arange(samples) * _BLOCKS // samples == jnp.arange(_BLOCKS)[:, None])
    error = jnp.sqrt(((x @ members.T) ** 2).sum(1)) / kept.sum()
    chance = (jnp.abs(mean) < _SIGNIFICANT * error).all()
    return Data(x + jnp.where(chance, mean, 0)[:, None], kept, prior), restore


@jax.jit(static_argnums=5)
@jax.default_matmul_precision("highest")
def _finish(
    track: Track,
    data: Data,
    restore: Array,
    surveyed: Survey,
    reference: Array | None,
    sample_rate: float | None,
) -> tuple[TrackedSeparator, Posterior, Array]:
    count = data.kept.sum()
    centred = (track.sources - (track.sources @ data.kept / count)[:, None]) * data.kept
    deviations = jnp.sqrt((centred**2).sum(1) / count + 1e-20)
    mean = jnp.einsum("cn,njt->tcj", restore, track.mixing.mean(0)) * deviations
    order, signs = standard_form(mean.reshape(-1, len(deviations)), len(deviations))
    scales = signs * deviations[order]
    separator = TrackedSeparator(
        mixing=mean[..., order] * signs,
        sources=track.sources[order].T / scales,
        reference=surveyed.sensors.reference(reference),
        order=jnp.arange(len(order)),
        sample_rate=sample_rate,
    )
    units = jnp.log(
        jnp.abs(restore * (surveyed.sensors.project[: len(data.x)].T != 0)).sum(0)
    ).sum()
    posterior = Posterior(
        mixing=jnp.einsum("cn,dnjt->dtcj", restore, track.mixing[:, :, order]) * scales,
        activity=track.activity[order].T if data.prior.switching else None,
        r_hat=track.r_hat,
        log_evidence=None if track.log_evidence is None else track.log_evidence - count * units,
    )
    white = White.of(centred / deviations[:, None], data.kept)
    unidentified = gaussian(white, jnp.eye(len(order)), skew=True)[order]
    return separator, posterior, unidentified | _is_jointly_gaussian(data)


def _is_jointly_gaussian(data: Data) -> Array:
    """By each white channel and Mardia's kurtosis. A drifting fit can hide it in the sources."""
    size, count = len(data.x), data.kept.sum()
    x = centre(data.x, data.kept > 0)
    x = jnp.linalg.solve(jnp.linalg.cholesky(x @ x.T / count), x)
    excess = ((x**2).sum(0) ** 2).sum() / count - size * (size + 2)
    usual = excess**2 * count < _MARDIA**2 * 8 * size * (size + 2)
    return usual & gaussian(White.of(x, data.kept), jnp.eye(size), skew=True).all()
