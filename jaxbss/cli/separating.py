"""The commands that write signals: `separate`, `apply`, `dereverberate` and `demo`."""

import contextlib
import sys
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import numpy as np

from jaxbss import storage
from jaxbss.cli.fitting import Fitting, fit
from jaxbss.cli.inputs import Files, Input
from jaxbss.cli.long_audio import Sound
from jaxbss.cli.long_tables import Rows
from jaxbss.cli.outputs import Destination, wav
from jaxbss.cli.progress import progress_bar
from jaxbss.cli.writing import RESULTS, Separated, excluded, fit_writers
from jaxbss.errors import InputError
from jaxbss.io import audio
from jaxbss.long.tracking import LONG_SECONDS
from jaxbss.methods.base import Method
from jaxbss.methods.bayesian.recipes import DriftingMethod
from jaxbss.methods.spectral.base import SpectralMethod
from jaxbss.methods.streaming import Streaming
from jaxbss.online.stream import AdaptiveSeparator
from jaxbss.separators.base import Separator

_MOST_HELD = 2**25  # values
_FIT = RESULTS + r"|separator\.npz|report\.html"


def separate(files: Files, fitting: Fitting, report: bool) -> None:
    """Fit a separator to the recording, and write what it gives."""
    title = ", ".join(path.name for path in files.paths) if report else None
    method = fitting.chosen(files.is_table)
    with _job(files, _FIT) as job:
        rate = job.rate if isinstance(job, Sound) else None
        assumed = rate and job.x.shape[1] == 2 and method.underdetermined and not fitting.sources
        if assumed and sys.stderr.isatty():
            print("Looking for 2 sources. If there are more, add --sources K.", file=sys.stderr)
        if job.x is not None and _fits_excerpts(method, job.x.shape, rate):
            return job.separate(fitting, method, title)
    given = files.read()
    result = fit(given, fitting, given.mask(fitting.mask))
    job.destination.publish(fit_writers(result, given, job.exclude, title))


def apply(separator_path: Path, files: Files) -> None:
    """Separate a recording with a saved separator."""
    if separator_path.is_dir():
        separator_path /= "separator.npz"
    if not isinstance(separator := storage.load(separator_path), Separator):
        raise InputError(f"{separator_path} is the state of a stream. Use 'jaxbss stream'.")
    with _job(files, RESULTS) as job:
        separator.check_rate(job.rate if isinstance(job, Sound) else files.sample_rate)
        if _is_long(job) and not isinstance(separator, AdaptiveSeparator):
            return job.apply(separator)
    given = files.read(getattr(separator, "names", ()))
    if not len(given.samples):
        raise InputError(f"There is nothing to separate: {files.paths[0]} is empty.")
    with progress_bar("Separating"):
        writers, _ = Separated.of(given, separator).writers(job.exclude)
    job.destination.publish(writers)


def dereverberate(files: Files) -> None:
    """Write the recording without its late echo."""
    with _job(files, r"dereverberated\.wav") as job:
        if not isinstance(job, Sound):
            raise InputError("dereverberate takes audio files, not a table.")
        if _is_long(job):
            return job.dereverberate("dereverberated.wav")
    job.destination.publish({"dereverberated.wav": wav(files.read().samples, job.rate)})


@contextlib.contextmanager
def _job(files: Files, names: str) -> Iterator[Sound | Rows]:
    """Check the options, and open the input without reading it, if its format allows."""
    destination = Destination(files.folder, names, files.force, files.paths)
    destination.earlier()
    exclude = excluded(files.exclude)
    with contextlib.ExitStack() as stack:
        kind = Rows if files.is_table else Sound
        yield kind(files, files.opened(stack), destination, exclude)


def _fits_excerpts(method: Method, shape: tuple[int, int], rate: float | None) -> bool:
    """Whether a file of that shape is fitted in excerpts. A method that tracks needs all of it."""
    if isinstance(method, DriftingMethod | Streaming):
        return False
    follows_talkers = isinstance(method, SpectralMethod) and rate is not None
    return shape[0] * shape[1] > _MOST_HELD or (
        follows_talkers and shape[0] > LONG_SECONDS * (rate or 0)
    )


def _is_long(job: Sound | Rows) -> bool:
    if isinstance(job, Sound):
        return job.x.shape[0] > LONG_SECONDS * job.rate
    return job.x is not None and job.x.shape[0] * job.x.shape[1] > _MOST_HELD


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
    result = fit(given, Fitting(), None)
    title = "Two synthetic voices in a simulated room"
    writers = fit_writers(result, given, [], title if report else None)
    destination.publish({"mixture.wav": wav(*recording), **writers})
    before = np.mean(np.asarray(si_sdr(truth.samples, recording.samples[:, [0, 0]])))
    after = np.mean(np.asarray(si_sdr(truth.samples, result.sources)))
    print(f"{title}: SI-SDR {before:z.1f} dB before, {after:.1f} dB after.")
    print(f"Gain: {after - before:.1f} dB. Listen to mixture.wav, then to the sources.")
