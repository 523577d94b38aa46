"""Fit to an input as the options say."""

import contextlib
import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxbss import checks, entrance
from jaxbss.cli.assignments import parse_settings, parse_value
from jaxbss.cli.inputs import SHORT, Input
from jaxbss.cli.progress import progress_bar
from jaxbss.dsp.drift import highpass
from jaxbss.errors import InputError
from jaxbss.methods.base import Method
from jaxbss.methods.bayesian.recipes import DriftingMethod
from jaxbss.separation import Separation
from jaxbss.separators.base import sources_of
from jaxbss.separators.instantaneous import InstantaneousSeparator
from jaxbss.signals import trim


class Fitting(NamedTuple):
    """The options that say how to fit."""

    method: str | None = None
    sources: str | None = None
    assignments: tuple[str, ...] = ()
    highpass: float | None = None
    mask: tuple[str, ...] = ()

    @property
    def count(self) -> Any:
        """`sources`, as Python takes it."""
        return None if self.sources is None else parse_value(self.sources)

    def chosen(self, for_table: bool) -> Method:
        """The method that was named, or the default for that kind of file."""
        name = self.method or ("picard" if for_table else "multiscale")
        return checks.choose_method(parse_value(name), None, 0)


def fit(given: Input, fitting: Fitting, mask: np.ndarray | None, quiet: bool = False) -> Separation:
    """Separate `given`, with a progress bar unless `quiet`."""
    settings, x = parse_settings(fitting.assignments), given.samples
    samples, channels = x.shape
    if 0 < samples < channels:
        raise InputError(f"The input is too short to separate: {samples} samples.")
    method = fitting.chosen(given.table is not None)
    if fitting.highpass is not None:
        if isinstance(method, DriftingMethod):
            raise InputError(
                f"--highpass fits to a copy, but what {method.name} tracks applies only to the "
                "data that it was fitted to. Filter the file first."
            )
        x = highpass(x, given.required_rate("--highpass"), fitting.highpass, mask)
    seed, reference = settings.pop("seed", 0), settings.pop("reference", None)
    work = samples * channels ** (1 if given.table else 2)
    bar = progress_bar("Separating", measured=work > 2 * SHORT)
    with contextlib.nullcontext() if quiet else bar as progress:
        result = entrance.run(
            x,
            method,
            sample_rate=given.rate,
            sources=fitting.count,
            seed=seed,
            reference=reference,
            settings=settings,
            mask=mask,
            pad=given.padding,
            progress=progress,
            first_source=1,
            names=given.table.sensors if given.table else (),
        )
    if given.table and isinstance(result.separator, InstantaneousSeparator):
        named = dataclasses.replace(result.separator, names=tuple(given.table.sensors))
        result = dataclasses.replace(result, separator=named)
    return result if x is given.samples else _applied(result, given, mask)


def _applied(result: Separation, given: Input, mask: np.ndarray | None) -> Separation:
    """`result`, which was fitted to a filtered copy, for the input itself."""
    separator = result.separator
    if isinstance(separator, InstantaneousSeparator):
        # About the input's own mean, so that cleaning leaves each channel's level alone.
        separator = separator.about(
            given.samples.mean(0, float, where=True if mask is None else ~mask[:, None])
        )
    recording, samples = separator.record(given.samples, given.padding)
    sources = trim(sources_of(separator, recording), samples)
    return dataclasses.replace(result, sources=sources, separator=separator, recording=recording)
