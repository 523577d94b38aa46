"""Read what `separate` and `apply` are given: audio files, or one table."""

import contextlib
import functools
import math
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxbss.cli.progress import progress_bar
from jaxbss.dsp.reverberation import dereverberate
from jaxbss.errors import InputError, listed
from jaxbss.io import audio
from jaxbss.signals import padded_length

if TYPE_CHECKING:
    from jaxbss.io.tables import Table

TABLES = (".csv", ".tsv", ".txt", ".dat", ".npy")
# Below this many values a run takes less time than a compilation. So it is padded generously, and
# makes no progress callbacks, which would keep its program out of the cache on disk.
SHORT = 2**21
_NUMBER = r"\s*(\d*\.?\d*)\s*"


class Input(NamedTuple):
    """A recording, and the table that it came from, if any."""

    samples: np.ndarray
    rate: float | None
    table: "Table | None"

    def required_rate(self, option: str) -> float:
        """The rate, without which `option` has no meaning."""
        return _required(self.rate, option)

    @property
    def padding(self) -> Callable[[int], int]:
        """The length to pad to."""
        return functools.partial(padded_length, per_octave=1 if self.samples.size <= SHORT else 4)

    def mask(self, stretches: Sequence[str]) -> np.ndarray | None:
        """Flags for the samples in `stretches`, which are each `FROM:TO` in seconds."""
        mask = np.zeros(len(self.samples), bool)
        for span in spans(stretches, len(mask), self.rate):
            mask[span] = True
        return mask if stretches else None


def spans(stretches: Sequence[str], samples: int, rate: float | None) -> list[slice]:
    """The samples in each of `stretches`."""
    found = []
    for stretch in ",".join(stretches).split(",") if stretches else []:
        rate = _required(rate, "--mask")
        ends = re.fullmatch(f"{_NUMBER}:{_NUMBER}", stretch)
        if not ends or "." in ends.groups():
            raise InputError(f"--mask takes FROM:TO in seconds, as in 10:12.5, not {stretch!r}.")
        times = float(ends[1] or 0), float(ends[2] or "inf")
        start, stop = (math.ceil(round(min(time * rate, samples), 6)) for time in times)
        if start >= stop:
            raise InputError(
                f"--mask {stretch} covers none of the {max(samples - 1, 0) / rate:g} s recording."
            )
        found.append(slice(start, stop))
    return found


def _required(rate: float | None, option: str) -> float:
    if rate is None:
        raise InputError(f"{option} needs the table's rate. Give --sample-rate HZ.")
    return rate


class Files(NamedTuple):
    """The options that say what to read and write."""

    paths: list[Path]
    folder: Path
    sample_rate: float | None
    columns: str | None
    exclude: list[str]
    force: bool
    dry: bool

    @property
    def is_table(self) -> bool:
        """Whether the input is a table, and not audio."""
        return any(path.suffix.lower() in TABLES for path in self.paths)

    def opened(self, stack: contextlib.ExitStack) -> Any:
        """The input, to be read a part at a time. None for text, which cannot be."""
        if not self.is_table:
            if self.columns is not None:
                raise InputError(f"--columns is for tables: {listed(TABLES)}.")
            if self.sample_rate is not None and not self.sample_rate.is_integer():
                raise InputError(f"An audio file's rate is a whole number, not {self.sample_rate}.")
            return audio.Files(self.paths, stack)
        if len(self.paths) > 1:
            raise InputError(
                f"Give one table, with a column for each channel, not {listed(self.paths)}."
            )
        if self.dry:
            raise InputError("--dereverberate is for audio files.")
        from jaxbss.io import tables  # pandas is slow to import

        return tables.Mapped(self.paths[0]) if self.paths[0].suffix.lower() == ".npy" else None

    def read(self, fitted: Sequence[str] = ()) -> Input:
        """All of it, once `opened` has checked the options. `fitted` are a separator's columns."""
        if self.is_table:
            from jaxbss.io import tables

            return of_table(self, tables.read(self.paths[0], self.columns, fitted))
        samples, rate = audio.read_together(self.paths)
        if self.dry:
            with progress_bar("Dereverberating"):
                samples = np.asarray(dereverberate(samples, self.sample_rate or rate))
        return Input(samples, self.sample_rate or rate, None)


def of_table(files: Files, table: "Table") -> Input:
    """The input in `table`. It says which columns were chosen."""
    paths, _, rate, columns, *_ = files
    if columns is None and table.left_out:
        print(f"Left out: {listed(table.left_out)}. --columns chooses otherwise.", file=sys.stderr)
    if columns is not None and any(name.isdigit() for name in table.sensors):
        print(
            f"--columns counts from 1, and chose those headed {listed(table.sensors)}.",
            file=sys.stderr,
        )
    if len(table.sensors) < 2:
        raise InputError(
            f"There is nothing to separate: it takes two columns of signals, and {paths[0]} gives "
            f"{len(table.sensors)}."
        )
    return Input(table.samples, rate, table)
