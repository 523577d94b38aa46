"""The commands that write sources: `separate`, `apply` and `demo`."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxbss import checks, entrance, plugins
from jaxbss.cli import inputs
from jaxbss.cli.inputs import Input
from jaxbss.cli.outputs import Destination, Writer, wav
from jaxbss.cli.progress import progress_bar
from jaxbss.cli.writing import RESULTS, Separated, excluded, posterior_writers
from jaxbss.dsp import reverberation
from jaxbss.dsp.drift import highpass
from jaxbss.errors import InputError
from jaxbss.io import audio
from jaxbss.methods.bayesian.recipes import DriftingMethod
from jaxbss.separation import Separation
from jaxbss.separators import storage
from jaxbss.separators.base import sources_of
from jaxbss.separators.instantaneous import InstantaneousSeparator
from jaxbss.signals import padded_length, trim

_FIT = RESULTS + r"|separator\.npz|report\.html"
# Below this many values a run takes less time than a compilation. So it is padded generously, and
# makes no progress callbacks, which would keep its program out of the cache on disk.
_SHORT = 2**21


class Files(NamedTuple):
    """The options that say what to read and write."""

    paths: list[Path]
    folder: Path
    sample_rate: float | None
    columns: str | None
    exclude: list[str]
    force: bool
    dry: bool

    def read(self, fitted: Sequence[str] = ()) -> Input:
        """The input, dereverberated if that was asked for."""
        given = inputs.read(self.paths, self.sample_rate, self.columns, fitted)
        if not self.dry:
            return given
        with progress_bar("Dereverberating"):
            dry = reverberation.dereverberate(given.samples, given.required_rate("--dereverberate"))
        return given._replace(samples=np.asarray(dry))


class Fitting(NamedTuple):
    """The options that say how to fit."""

    method: str | None = None
    sources: str | None = None
    assignments: tuple[str, ...] = ()
    highpass: float | None = None
    mask: tuple[str, ...] = ()


def separate(files: Files, fitting: Fitting, report: bool) -> None:
    """Fit a separator to the recording, and write what it gives."""
    destination = Destination(files.folder, _FIT, files.force, files.paths)
    destination.earlier()
    exclude, given = excluded(files.exclude), files.read()
    title = ", ".join(path.name for path in files.paths)
    destination.publish(_writers(_fit(given, fitting), given, exclude, title if report else None))


def apply(separator_path: Path, files: Files) -> None:
    """Separate a recording with a saved separator."""
    destination = Destination(files.folder, RESULTS, files.force, files.paths)
    destination.earlier()
    exclude, separator = excluded(files.exclude), storage.load(separator_path)
    given = files.read(getattr(separator, "names", ()))
    separator.check_rate(given.rate)
    if not len(given.samples):
        raise InputError(f"There is nothing to separate: {files.paths[0]} is empty.")
    with progress_bar("Separating"):
        recording, _ = separator.record(given.samples, _padding(given))
        writers, _ = Separated(given, separator, recording).writers(exclude)
    destination.publish(writers)


def dereverberate(files: Files) -> None:
    """Write the recording without its late echo."""
    destination = Destination(files.folder, r"dereverberated\.wav", files.force, files.paths)
    destination.earlier()
    given = files.read()
    destination.publish({"dereverberated.wav": wav(given.samples, int(given.rate or 0))})


def demo(folder: Path, report: bool, force: bool) -> None:
    """Separate the bundled recording, and score it against its bundled truth."""
    from jaxbss.metrics import si_sdr

    destination = Destination(folder, _FIT + r"|mixture\.wav", force)
    destination.earlier()
    with resources.as_file(resources.files("jaxbss.cli") / "demo") as bundled:
        recording, truth = (
            audio.read(bundled / f"{name}.flac") for name in ("mixture", "references")
        )
    given = Input(*recording, None)
    result = _fit(given, Fitting())
    title = "Two synthetic voices in a simulated room"
    writers = _writers(result, given, [], title if report else None)
    destination.publish({"mixture.wav": wav(*recording), **writers})
    before = np.mean(np.asarray(si_sdr(truth.samples, recording.samples[:, [0, 0]])))
    after = np.mean(np.asarray(si_sdr(truth.samples, result.sources)))
    print(f"{title}: SI-SDR {before:z.1f} dB before, {after:.1f} dB after.")
    print(f"Gain: {after - before:.1f} dB. Listen to mixture.wav, then to the sources.")


def _parse_settings(assignments: tuple[str, ...]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or name in settings:
            raise InputError(f"--set takes KEY=VALUE, each key once, not {assignment!r}.")
        settings[name] = _parse_value(text)
    return settings


def _parse_value(text: str) -> Any:
    if plugins.is_reference(text):
        return plugins.load(text)
    with contextlib.suppress(ValueError):
        number = float(text)
        return int(number) if number.is_integer() else number
    return {"true": True, "false": False}.get(text.lower(), text)


def _padding(given: Input) -> Callable[[int], int]:
    return functools.partial(padded_length, per_octave=1 if given.samples.size <= _SHORT else 4)


def _fit(given: Input, fitting: Fitting) -> Separation:
    settings, mask, x = (
        _parse_settings(fitting.assignments),
        given.mask(fitting.mask),
        given.samples,
    )
    samples, channels = x.shape
    if 0 < samples < channels:
        raise InputError(f"The input is too short to separate: {samples} samples.")
    name = fitting.method or ("picard" if given.table else "multiscale")
    method = checks.choose_method(_parse_value(name), given.rate, channels)
    if fitting.highpass is not None:
        if isinstance(method, DriftingMethod):
            raise InputError(
                f"--highpass fits to a copy, but what {method.name} tracks applies only to the "
                "data that it was fitted to. Filter the file first."
            )
        x = highpass(x, given.required_rate("--highpass"), fitting.highpass, mask)
    seed, reference = settings.pop("seed", 0), settings.pop("reference", None)
    work = samples * channels ** (1 if given.table else 2)
    with progress_bar("Separating", measured=work > 2 * _SHORT) as progress:
        result = entrance.run(
            x,
            method,
            sample_rate=given.rate,
            sources=None if fitting.sources is None else _parse_value(fitting.sources),
            seed=seed,
            reference=reference,
            settings=settings,
            mask=mask,
            pad=_padding(given),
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
    recording, samples = separator.record(given.samples, _padding(given))
    sources = trim(sources_of(separator, recording), samples)
    return dataclasses.replace(result, sources=sources, separator=separator, recording=recording)


def _writers(
    result: Separation, given: Input, exclude: list[int], title: str | None
) -> dict[str, Writer]:
    separated = Separated(given, result.separator, result.recording)
    writers, sources = separated.writers(exclude, result.sources)
    if result.posterior:
        numbered = [f"channel {index}" for index in range(result.separator.channels)]
        writers |= posterior_writers(
            result.posterior, given.table.sensors if given.table else numbered
        )
    else:
        writers["separator.npz"] = lambda path: storage.save(path, result.separator)
    if title is not None:
        from jaxbss.plots import report

        if given.table is None:
            page = report.of_audio(
                result, sources, audio.Audio(given.samples, int(given.rate or 0)), title
            )
        else:
            page = report.of_table(result, sources, given.table, given.rate, title)
        writers["report.html"] = lambda path: path.write_text(page, "utf-8", errors="replace")
    return writers
