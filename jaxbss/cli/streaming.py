"""The `stream` command: raw samples from stdin, and their sources to stdout."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from jaxbss import checks, storage
from jaxbss.cli import interrupts
from jaxbss.cli.assignments import parse_settings, parse_value
from jaxbss.errors import InputError, listed, unknown
from jaxbss.methods import METHODS
from jaxbss.methods.streaming import Streaming
from jaxbss.online.stream import Stream

FORMATS: dict[str, np.dtype] = {
    "s16le": np.dtype("<i2"),
    "s32le": np.dtype("<i4"),
    "f32le": np.dtype("<f4"),
}
_MOST_FRAMES = 16_384


def start(
    name: str, channels: int, rate: float, assignments: list[str], saved: Path | None
) -> Stream:
    """A new state, or the one in `saved` if that file exists."""
    method, settings = (
        checks.choose_method(parse_value(name), rate, channels),
        parse_settings(assignments),
    )
    if not isinstance(method, Streaming):
        able = listed(name for name, kind in METHODS.items() if issubclass(kind, Streaming))
        raise InputError(f"{method.name} needs the whole recording. These take a stream: {able}.")
    options = {
        key: settings.pop(key) for key in ("sources", "reference", "seed") if key in settings
    }
    state = method.with_settings(**settings).init(channels, rate, **options)
    if saved is None or not saved.exists():
        return state
    resumed = storage.load(saved)
    if not isinstance(resumed, Stream) or resumed.origin != state.origin:
        raise InputError(
            f"{saved} is not the state of a stream with this method and these options."
        )
    return resumed


def run(state: Stream, encoding: str, saved: Path | None) -> None:
    """Filter whatever has arrived, until the input ends."""
    if encoding not in FORMATS:
        raise unknown("format", encoding, FORMATS)
    if sys.stdin.isatty() or sys.stdout.isatty():
        raise InputError("stream reads and writes raw samples. Put it between pipes or files.")
    kind, (_, _, channels, sources, rate) = FORMATS[encoding], state.origin
    for samples in (1, _MOST_FRAMES):  # compiled now, they will not hold up the first sound
        state.step(np.zeros((samples, channels)))
    milliseconds = 1000 * state.latency / (rate or 1)
    print(
        f"Latency: {state.latency} samples ({milliseconds:.0f} ms). "
        f"Writing {sources} channels of {encoding}.",
        file=sys.stderr,
    )
    frame, left, source = channels * kind.itemsize, b"", sys.stdin.buffer
    try:
        with interrupts.unwinding():
            while data := source.read1(_MOST_FRAMES * frame - len(left)):  # type: ignore[union-attr]
                whole = (len(left) + len(data)) // frame * frame
                data, left = (left + data)[:whole], (left + data)[whole:]
                state, block = state.step(np.frombuffer(data, kind).reshape(-1, channels))
                _write(block, kind)
            if saved is None:  # else the next run goes on from here
                _write(state.step(np.zeros((state.latency, channels)))[1], kind)
    finally:
        if saved is not None:
            storage.save(saved, state)
    if left:
        raise InputError(
            f"The input ends {len(left)} bytes into a frame. Check --channels and --format."
        )


def _write(block: Any, kind: np.dtype) -> None:
    if kind.kind == "i":
        block = np.clip(np.rint(block, dtype=float), np.iinfo(kind).min, np.iinfo(kind).max)
    sys.stdout.buffer.write(block.astype(kind).tobytes())
    sys.stdout.buffer.flush()
