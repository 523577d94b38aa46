"""Read tables of signals, a row for each sample."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbss.errors import InputError
from jaxbss.io.columns import (
    LEAST_ROWS,
    UNNAMED,
    chosen_columns,
    fitted_columns,
    holds_codes,
    is_clock,
)
from jaxbss.io.layout import Layout, find_layout, is_comment, is_filled

MOST_BYTES = 4e9
MOST_COLUMNS = 4096
_GLANCE, _LONGEST_LINE = 400, 2**20
_PARTS = 64


class Table(NamedTuple):
    """A file's columns, and which of them are sensors.

    Attributes:
        frame: Columns that the file does not name are `column 1` and so on.
        clocks: The columns that only count time or rows.
    """

    frame: pd.DataFrame
    sensors: list[str]
    clocks: list[str]

    @property
    def left_out(self) -> list[str]:
        """The other columns, each with the reason. A delimiter that ends every row is not one."""
        return [
            f"{name!r} ({'time or an index' if name in self.clocks else 'not a sensor'})"
            for name in self.frame
            if name not in self.sensors
            and (self.frame[name].notna().any() or not UNNAMED.fullmatch(name))
        ]

    @property
    def samples(self) -> np.ndarray:
        """The sensors, `(samples, channels)`."""
        return self.frame[self.sensors].to_numpy()


def read(path: Path, columns: str | None = None, fitted: Sequence[str] = ()) -> Table:
    """Read delimited text or a `.npy` array.

    `columns` chooses the sensors, as in `Fz,Cz,5-8`. Left out, they are those of a `fitted`
    separator if the file has such names, and else every numeric column but clocks and codes.
    """
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over the limit of {MOST_BYTES / 1e9:.0f} GB. Cut it.")
        frame, layout = (
            (Mapped(path).frame(slice(None)), None)
            if path.suffix.lower() == ".npy"
            else _read_text(path)
        )
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return _table(path, frame, layout, columns, fitted)


def _table(
    path: Path,
    frame: pd.DataFrame,
    layout: Layout | None,
    columns: str | None,
    fitted: Sequence[str],
) -> Table:
    names = list(frame.columns)
    # The layout saw only the first rows, in which a sensor may not have been on yet.
    numeric = [
        name
        for name, early in zip(
            names, layout.numeric if layout else [True] * len(names), strict=True
        )
        if early or (frame[name].dtype.kind == "f" and frame[name].notna().any())
    ]
    clocks = [name for name in numeric if is_clock(frame[name].to_numpy())]
    sensors = [name for name in numeric if name not in clocks]
    signals = [name for name in sensors if not holds_codes(frame[name].to_numpy())]
    sensors = signals if len(signals) >= 2 else sensors
    if columns is not None:
        sensors = chosen_columns(path, columns, names)
    elif fitted:
        sensors = fitted_columns(path, fitted, names, sensors)
    for name in sensors:
        frame[name] = _numbers(path, frame[name], layout)
    table = Table(frame, sensors, clocks)
    if layout and _ends_in_totals(table.samples):
        raise InputError(f"Line {frame.index[-1]} of {path} is the total of the others. Remove it.")
    return table


class Mapped:
    """A `.npy` table, of which only the rows that are asked for are read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.shape: tuple[int, int] = self._array().shape
        _check_shape(path, *self.shape)
        self.suffix_for_results = ".npy" if path.stat().st_size > MOST_BYTES else ".csv"

    def frame(self, rows: slice | np.ndarray) -> pd.DataFrame:
        """Those rows, indexed by their numbers."""
        array = self._array()  # mapped anew, or every page that was read would stay in memory
        values = np.array(array[rows], np.result_type(array.dtype.newbyteorder("="), np.float32))
        index = range(*rows.indices(len(array))) if isinstance(rows, slice) else rows
        return pd.DataFrame(values, index, _distinct([""] * array.shape[1]), copy=False)

    def table(self, rows: np.ndarray, columns: str | None, fitted: Sequence[str]) -> Table:
        """Those rows, with sensors chosen as `read` does."""
        parts = [self.frame(part) for part in np.array_split(rows, _PARTS)]
        return _table(self.path, pd.concat(parts), None, columns, fitted)

    def like(self, table: Table, rows: slice) -> Table:
        """Other rows, with the sensors of `table`."""
        frame = self.frame(rows)
        for name in table.sensors:
            _numbers(self.path, frame[name], None)
        return table._replace(frame=frame)

    def _array(self) -> Any:
        try:
            array = np.lib.format.open_memmap(self.path, mode="r")
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from None
        except (ValueError, EOFError) as error:
            raise InputError(f"Cannot read {self.path} as an array of numbers: {error}") from None
        if array.ndim not in (1, 2) or array.dtype.kind not in "fiub":
            raise InputError(
                f"{self.path} must hold real numbers, (samples, channels), not {array.dtype} of "
                f"shape {array.shape}."
            )
        return array[:, None] if array.ndim == 1 else array


def _read_text(path: Path) -> tuple[pd.DataFrame, Layout]:
    with _open(path) as file:
        lines = [file.readline(_LONGEST_LINE) for _ in range(_GLANCE)]
    if any("\0" in line for line in lines):
        raise InputError(f"{path} is not UTF-8 text. Save it again as CSV in UTF-8.")
    if any(len(line) == _LONGEST_LINE for line in lines):
        raise InputError(
            f"{path} has too many columns. A table has a row for each sample: transpose it."
        )
    try:
        if (layout := find_layout(lines)) is None:
            raise InputError(f"There is nothing to separate: {path} has no columns of numbers.")
        if layout.grouped:
            raise InputError(
                f"{path} has values such as {layout.grouped}, whose mark may be a decimal one or "
                "may group thousands. Save it without grouping."
            )
        width = len(layout.numeric)
        _check_shape(path, sum(map(is_filled, lines)) if not lines[-1] else MOST_COLUMNS, width)
        kept = _data_lines(path, layout)
        with _open(path) as file:
            frame = pd.read_csv(
                file,
                sep=r"\s+" if layout.delimiter == " " else layout.delimiter,
                decimal=layout.decimal,
                header=None,
                skiprows=np.flatnonzero(~kept).tolist(),
                skipinitialspace=True,
                low_memory=False,
            )
    except (pd.errors.ParserError, pd.errors.EmptyDataError, csv.Error) as error:
        raise InputError(f"Cannot read {path} as a table: {str(error).strip()}") from None
    if frame.shape != (kept.sum(), width):
        raise InputError(
            f"Cannot read {path} as a table: its rows differ in length from line "
            f"{layout.start + 1} on, or a quoted cell runs over the end of a line."
        )
    frame.columns, frame.index = (
        pd.Index(_distinct(layout.names or [""] * width)),
        pd.Index(np.flatnonzero(kept) + 1),
    )
    return frame, layout


def _open(path: Path) -> Any:
    return path.open(encoding="utf-8-sig", errors="replace")


def _data_lines(path: Path, layout: Layout) -> np.ndarray:
    """A flag for each line of the file."""
    with _open(path) as file:
        kept = np.fromiter((is_filled(line) and not is_comment(line) for line in file), bool)
    kept[: layout.start] = False
    return kept


def _check_shape(path: Path, rows: int, columns: int) -> None:
    if columns > min(rows, MOST_COLUMNS) and rows:
        raise InputError(
            f"{path} has {columns} columns, which is more than its rows or than the limit of "
            f"{MOST_COLUMNS}. A table has a row for each sample, so transpose it."
        )


def _distinct(names: list[str]) -> list[str]:
    """A name for each column, with its number where it has none of its own."""
    distinct: list[str] = []
    for number, name in enumerate(names, 1):
        name = name or f"column {number}"
        while name in distinct:
            name = f"{name} ({number})"
        distinct.append(name)
    return distinct


def _numbers(path: Path, column: pd.Series, layout: Layout | None) -> pd.Series:
    """`column` as finite numbers, or an error that says where it is not."""
    values = column
    if layout and column.dtype.kind not in "fiu":
        text = column.astype(str).str.strip()
        text = text.str.replace(layout.decimal, ".").str.replace("\N{MINUS SIGN}", "-")
        values = pd.to_numeric(text, errors="coerce").astype(float)
    if (bad := ~np.isfinite(values.to_numpy())).any():
        place, cell = column.index[bad.argmax()], column.iloc[bad.argmax()]
        where = f"line {place}" if layout else f"sample {place} (counting from 0)"
        found = (
            "no value, or NaN,"
            if pd.isna(cell)
            else f"{str(cell)!r}, which is not a finite number,"
        )
        raise InputError(
            f"{path} has {found} at {where} of {column.name!r}. Mend or remove that row, or choose "
            "other columns with --columns."
        )
    return values


def _ends_in_totals(samples: np.ndarray) -> bool:
    if len(samples) < LEAST_ROWS or samples.shape[1] < 2:
        return False
    return bool(samples[-1].any() and np.allclose(samples[:-1].sum(0), samples[-1], 1e-3, 0))
