"""Read and write audio files."""

import contextlib
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from jaxbss.errors import InputError
from jaxbss.files import PathLike
from jaxbss.signals import require_finite

MOST_VALUES = 2**29
_UNRECOGNISED = 1  # libsndfile's error code
_UNKNOWN_LENGTH = 2**48
_WAV_BYTES = 2**32 - 2**16
# libsndfile reads most cut-off files without complaint, and only logs what is missing.
_CHUNK_LENGTH = re.compile(
    r"^\s*(?:data|riff|Riff size|SSND|Data Size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE
)
# A recorder that cannot seek, such as one writing to a pipe, puts a huge number as the length.
_OPEN_ENDED = 0x7F000000


class Audio(NamedTuple):
    """Samples, `(samples, channels)` in float32, and their rate."""

    samples: np.ndarray
    rate: int


def read(path: PathLike) -> Audio:
    """Read any format that libsndfile knows: WAV, FLAC, AIFF, Ogg, MP3 and more."""
    with _opened(path) as file, _explained(path):
        if file.frames * file.channels > MOST_VALUES:
            raise InputError(
                f"{path} has {file.frames} samples of {file.channels} channels, over the limit "
                f"of {MOST_VALUES} values. Cut it."
            )
        samples = file.read(file.frames, dtype="float32", always_2d=True)
        _check_whole(path, file, len(samples), file.frames)
        return Audio(samples, file.samplerate)


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[soundfile.SoundFile]:
    with contextlib.ExitStack() as stack:
        with _explained(path):
            stream = stack.enter_context(Path(path).open("rb"))
            file = stack.enter_context(soundfile.SoundFile(stream.fileno(), closefd=False))
        if file.frames > _UNKNOWN_LENGTH:
            raise InputError(f"{path} does not say how long it is. Convert it.")
        yield file


@contextlib.contextmanager
def _explained(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except soundfile.LibsndfileError as error:
        if error.code == _UNRECOGNISED:
            raise InputError(
                f"Cannot read {path} as audio: it is not WAV, FLAC, AIFF, Ogg or MP3. Convert M4A "
                "or video with 'ffmpeg -i INPUT out.wav'. Export EEG as .csv or .npy, or open it "
                "with MNE for jaxbss.interop.fit_mne."
            ) from None
        raise InputError(
            f"Cannot read {path}, which is damaged or cut off: {error.error_string}"
        ) from None


class Files:
    """Open files as the channels of one recording, which is read when it is sliced."""

    def __init__(self, paths: Sequence[PathLike], stack: contextlib.ExitStack) -> None:
        self.paths, self.files = paths, [stack.enter_context(_opened(path)) for path in paths]
        _require_alike(paths, [f.samplerate for f in self.files], [f.frames for f in self.files])
        self.rate: int = self.files[0].samplerate
        self.shape = self.files[0].frames, sum(file.channels for file in self.files)

    def __getitem__(self, span: slice) -> np.ndarray:
        start, stop, _ = span.indices(self.shape[0])
        parts = []
        for path, file in zip(self.paths, self.files, strict=True):
            with _explained(path):
                if file.tell() != start:
                    file.seek(start)
                part = file.read(stop - start, dtype="float32", always_2d=True)
                _check_whole(path, file, start + len(part), stop)
            require_finite(part, f"file {path}", start)
            parts.append(np.pad(part, ((0, stop - start - len(part)), (0, 0))))
        return np.hstack(parts)


def read_all(paths: Sequence[PathLike]) -> list[Audio]:
    """Read files that must share a rate."""
    files = [read(path) for path in paths]
    _require_alike(paths, [file.rate for file in files], None)
    return files


def read_aligned(paths: Sequence[PathLike]) -> list[Audio]:
    """Read files that must share a rate and a length."""
    files = [read(path) for path in paths]
    _require_alike(paths, [file.rate for file in files], [len(file.samples) for file in files])
    return files


def read_together(paths: Sequence[PathLike]) -> Audio:
    """Read files as the channels of one recording."""
    files = read_aligned(paths)
    return Audio(np.hstack([file.samples for file in files]), files[0].rate)


def write(path: Path, samples: Any, rate: int) -> None:
    """Write a float WAV, which cannot clip, or RF64 past WAV's 4 GiB."""
    samples = np.asarray(samples, np.float32).reshape(len(samples), -1)
    with writing(path, rate, *samples.shape) as append:
        append(samples)


@contextlib.contextmanager
def writing(path: Path, rate: int, samples: int, channels: int) -> Iterator[Any]:
    """As `write`, for a file of that size. It yields a function that appends a block."""
    container = "RF64" if 4 * samples * channels > _WAV_BYTES else "WAV"
    try:
        with soundfile.SoundFile(path, "w", rate, channels, "FLOAT", format=container) as file:
            yield file.write
    except (soundfile.LibsndfileError, AssertionError):  # soundfile asserts on a short write
        raise OSError(f"could not write {path.name} whole. Is the disk full?") from None


def encode(samples: np.ndarray, rate: int) -> bytes:
    """16-bit WAV, which every browser plays. `samples` must be within full scale."""
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, subtype="PCM_16", format="WAV")
    return buffer.getvalue()


def _check_whole(path: PathLike, file: soundfile.SoundFile, reached: int, wanted: int) -> None:
    lengths = _CHUNK_LENGTH.findall(file.extra_info)
    if (
        any(int(found) + 1 < int(stated) < _OPEN_ENDED for stated, found in lengths)
        or "lacks an end-of-stream bit" in file.extra_info  # Ogg
        or reached < min(wanted, 0.95 * file.frames)  # an MP3's length may be an estimate
    ):
        raise InputError(
            f"{path} is cut off: it ends after {reached if reached < wanted else file.frames} "
            "samples, before its proper end. Copy it again, or save what is left as a new file."
        )


def _require_alike(paths: Sequence[PathLike], rates: list[int], lengths: list[int] | None) -> None:
    _require_same(paths, rates, "sample rate", "Hz", "Resample them alike")
    if lengths is not None:
        remedy = f"Make them start at the same moment, and trim them all to {min(lengths)}"
        _require_same(paths, lengths, "length", "samples", remedy)


def _require_same(
    paths: Sequence[PathLike], values: list[int], what: str, unit: str, remedy: str
) -> None:
    for path, value in zip(paths, values, strict=True):
        if value != values[0]:
            raise InputError(
                f"The files differ in {what}: {paths[0]} has {values[0]} {unit} and {path} has "
                f"{value}. {remedy}."
            )
