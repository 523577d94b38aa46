"""The entrance: check the input, pick the method, run it, and return a `Separation`."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss import checks
from jaxbss.concerns import check_result
from jaxbss.long.blocks import rendered
from jaxbss.long.tracking import LONG_SECONDS, Tracker
from jaxbss.methods.base import SEED, Method, Shape
from jaxbss.methods.bayesian.recipes import DriftingMethod
from jaxbss.methods.convolutive import ConvolutiveMethod
from jaxbss.methods.instantaneous.base import InstantaneousMethod
from jaxbss.pipelines import convolutive, drifting, instantaneous
from jaxbss.pipelines.base import Request
from jaxbss.pytree import is_traced
from jaxbss.separation import Separation, Status
from jaxbss.separators.piecewise import PiecewiseSeparator
from jaxbss.settings import Setting
from jaxbss.signals import (
    Recording,
    padded_length,
    require_finite,
    shaped_as_columns,
    spans_of,
    trim,
)
from jaxbss.solvers.loop import Progress

_PIPELINES: dict[type, Any] = {InstantaneousMethod: instantaneous, DriftingMethod: drifting}


def separate(
    x: Any,
    method: str | Method | None = None,
    *,
    sample_rate: float | None = None,
    sources: float | str | None = None,
    seed: int | Array = 0,
    reference: int | None = None,
    initial: Any = None,
    mask: Any = None,
    **settings: Any,
) -> Separation:
    """Recover the sources of a multichannel recording.

    With `method` and `sources` given, it can be traced by `jit`, `vmap` and `grad`. Faults in
    traced values are then reported by `result.status`, and not raised.

    Args:
        x: Any real array, `(samples, channels)`.
        method: A name from `jaxbss.METHODS` or a method object. Left out, audio at 8 kHz or more
            gets `"multiscale"`, and slower signals get `"picard"`. Audio of over 36 s is then
            fitted to excerpts, and again wherever a talker moves.
        sample_rate: Samples per second. Default windows follow it, and assume 16 kHz without it.
        sources: How many to find. Left out, spectral methods count the talkers if there are over
            two channels, and all else takes the data's rank. `"auto"` counts for any method but
            the samplers, and `"mdl"`, `"aic"` or a share of the variance for instantaneous ones.
        seed: Seeds the random start. The same input, seed and device give the same output.
        reference: The channel at which sources are heard. Left out, the first that is not dead.
        initial: A separator to start from or, for instantaneous methods, an unmixing matrix.
        mask: `(samples,)` booleans, True for samples to leave out of the fit.
        **settings: Replace the method's settings, such as `window=4096`.

    Raises:
        InputError: The input or a setting cannot be used. The message says why.
    """
    given: Any = {
        "sample_rate": sample_rate,
        "seed": seed,
        "reference": reference,
        "initial": initial,
    }
    fit: Any = functools.partial(run, method=method, settings=settings, **given)
    columns = shaped_as_columns(x)
    traced = is_traced((columns, mask, given, settings))
    if method is None and not traced and _is_long_audio(columns, sample_rate):
        return _in_parts(fit, require_finite(columns), sample_rate or 0, sources, mask)
    return fit(columns, sources=sources, mask=mask)


def _is_long_audio(columns: Any, sample_rate: Any) -> bool:
    samples, channels = columns.shape
    checks.check_layout(samples, channels)
    if sample_rate is None:
        return False
    rate = checks.SAMPLE_RATE.check_static("sample_rate", sample_rate)
    default = checks.choose_method(None, rate, channels)
    return isinstance(default, ConvolutiveMethod) and samples > LONG_SECONDS * rate


def _in_parts(fit: Any, columns: Any, rate: float, sources: Any, mask: Any) -> Separation:
    """The default on long audio, where talkers may move."""
    samples = len(columns)
    masked = [] if mask is None else spans_of(checks.padded_mask(mask, samples, samples))
    tracker = Tracker.of(columns, rate, masked, None)
    cuts, count = tracker.plan(checks.number_of_talkers(sources))
    fitted: list[Separation] = []
    spent: Any = {"sources": None, "recording": None}  # of the excerpts

    def spans() -> Iterator[tuple[int, int, Any]]:
        for part in tracker.parts(lambda x, count: fit(x, sources=count), cuts, count):
            fitted.append(dataclasses.replace(part.result, **spent))
            yield part.start, part.stop, part.result.separator

    found = jnp.asarray(np.concatenate(list(rendered(columns, rate, spans()))))
    separator = fitted[0].separator
    if len(fitted) > 1:
        separator = PiecewiseSeparator(
            parts=tuple(result.separator for result in fitted),
            cuts=tuple(cuts),
            reference=separator.reference,
            order=jnp.arange(found.shape[1]),
            sample_rate=rate,
        )
    return dataclasses.replace(
        max(fitted, key=lambda result: result.status),
        sources=found,
        separator=separator,
        recording=Recording.of(columns, padded_length(samples)),
    )


def run(
    x: Any,
    method: str | Method | None,
    *,
    sample_rate: float | None,
    sources: Any = None,
    seed: int | Array = 0,
    reference: int | None = None,
    settings: dict[str, Any],
    initial: Any = None,
    mask: Any = None,
    pad: Callable[[int], int] = padded_length,
    progress: Progress | None = None,
    first_source: int = 0,
    names: Sequence[str] = (),
) -> Separation:
    """`separate`, with a choice of padding and reports of progress. Neither changes the result.

    Messages number sources from `first_source`, and call channels by their `names`, if given.
    """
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
    seed = SEED.check("seed", seed)
    shape = Shape(samples, channels, sources if isinstance(sources, int) else channels, sample_rate)
    method.check_size(shape)

    # Traced, the caller's shape decides what is compiled, and only chunks need a round length.
    recording = Recording.of(
        columns,
        samples
        if is_traced(columns) and isinstance(method, InstantaneousMethod) and columns.size < 2**20
        else pad(samples),
    )
    method.check_values(columns)
    if mask is not None:
        mask = checks.padded_mask(mask, samples, recording.padded.shape[1])
        if not is_traced(mask):
            method.check_size(shape._replace(samples=samples - int(mask.sum())))
    request = Request(
        columns, recording, shape, sources, seed, reference, initial, mask, progress, names
    )
    pipeline = next((p for kind, p in _PIPELINES.items() if isinstance(method, kind)), convolutive)
    chosen, outcome = pipeline.run(method, request)

    (costs, iterations, converged), status = outcome.history, outcome.status
    if not (traced := is_traced(outcome)):
        iterations, converged, status = int(iterations), bool(converged), Status(int(status))
        costs = trim(costs, iterations)
    result = Separation(
        sources=trim(outcome.sources, samples),
        separator=outcome.separator,
        method=chosen,
        costs=costs,
        iterations=iterations,
        converged=converged,
        status=status,
        unidentified=outcome.unidentified,
        posterior=outcome.posterior,
        quality=outcome.quality,
        recording=recording,
    )
    if not traced:
        check_result(result, first_source)
    return result
