"""Read what `separate` and `apply` are given: audio files, or one table."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxbss.errors import InputError, listed
from jaxbss.io import audio

if TYPE_CHECKING:
    from jaxbss.io.tables import Table

TABLES = (".csv", ".tsv", ".txt", ".dat", ".npy")
_NUMBER = r"\s*(\d*\.?\d*)\s*"


class Input(NamedTuple):
    """A recording, and the table that it came from, if any."""

    samples: np.ndarray
    rate: float | None
    table: "Table | None"

    def required_rate(self, option: str) -> float:
        """The rate, without which `option` has no meaning."""
        if self.rate is None:
            raise InputError(f"{option} needs the table's rate. Give --sample-rate HZ.")
        return self.rate

    def mask(self, stretches: Sequence[str]) -> np.ndarray | None:
        """Flags for the samples in `stretches`, which are each `FROM:TO` in seconds."""
        if not stretches:
            return None
        times = np.arange(len(self.samples)) / self.required_rate("--mask")
        mask = np.zeros(len(times), bool)
        for stretch in ",".join(stretches).split(","):
            ends = re.fullmatch(f"{_NUMBER}:{_NUMBER}", stretch)
            if not ends or "." in ends.groups():
                raise InputError(
                    f"--mask takes FROM:TO in seconds, as in 10:12.5, not {stretch!r}."
                )
            inside = (times >= float(ends[1] or 0)) & (times < float(ends[2] or "inf"))
            if not inside.any():
                raise InputError(
                    f"--mask {stretch} covers none of the {times.max(initial=0):g} s recording."
                )
            mask |= inside
        return mask


def read(
    paths: list[Path], rate: float | None, columns: str | None, fitted: Sequence[str] = ()
) -> Input:
    """Read by the kind of file. `fitted` names the columns that a separator was fitted to."""
    if not any(path.suffix.lower() in TABLES for path in paths):
        if columns is not None:
            raise InputError(f"--columns is for tables: {listed(TABLES)}.")
        recording = audio.read_together(paths)
        if rate is not None and not rate.is_integer():
            raise InputError(f"An audio file's rate is a whole number, not {rate}.")
        return Input(recording.samples, rate or recording.rate, None)
    if len(paths) > 1:
        raise InputError(f"Give one table, with a column for each channel, not {listed(paths)}.")
    from jaxbss.io import tables  # pandas is slow to import

    table = tables.read(paths[0], columns, fitted)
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
