"""Read and write tables of signals, a row for each sample."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbss.errors import InputError, listed, unknown
from jaxbss.io.layout import Layout, find_layout, is_comment, is_filled, split

MOST_BYTES = 4e9
MOST_COLUMNS = 4096
_GLANCE, _LONGEST_LINE = 400, 2**20
_FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])")
_UNNAMED = re.compile(r"column \d+")
_PARTS = 64
_LEAST_ROWS, _MOST_CHANGES = 10, 0.05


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
            and (self.frame[name].notna().any() or not _UNNAMED.fullmatch(name))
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
    clocks = [name for name in numeric if _is_clock(frame[name].to_numpy())]
    sensors = [name for name in numeric if name not in clocks]
    signals = [name for name in sensors if not _holds_codes(frame[name].to_numpy())]
    sensors = signals if len(signals) >= 2 else sensors
    if columns is not None:
        sensors = _choose(path, columns, names)
    elif fitted:
        sensors = _match(path, fitted, names, sensors)
    for name in sensors:
        frame[name] = _numbers(path, frame[name], layout)
    table = Table(frame, sensors, clocks)
    if layout and _ends_in_totals(table.samples):
        raise InputError(f"Line {frame.index[-1]} of {path} is the total of the others. Remove it.")
    return table


def write(path: Path, frame: pd.DataFrame) -> None:
    """Write CSV with a header row, in which text stays text."""
    as_text(frame).to_csv(path, index=False, encoding="utf-8", lineterminator="\n")


def append(path: Path, frame: pd.DataFrame, rows: int) -> None:
    """Add to a file that will have that many `rows`: CSV, or by its name `.npy`."""
    first = not path.exists()
    with path.open("ab") as file:
        if path.suffix != ".npy":
            as_text(frame).to_csv(file, header=first, index=False, lineterminator="\n")
            return
        values = np.ascontiguousarray(frame)
        if first:
            header = np.lib.format.header_data_from_array_1_0(values)
            np.lib.format.write_array_header_1_0(file, header | {"shape": (rows, values.shape[1])})
        file.write(values.data)


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame`, with a `'` before any text that a spreadsheet would run as a formula."""

    def quoted(cell: Any) -> Any:
        return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell

    frame = frame.copy(deep=False)
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = pd.Series(map(quoted, frame[name]), frame.index, object)
    return frame.rename(columns=quoted)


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


def _choose(path: Path, columns: str, names: list[str]) -> list[str]:
    chosen: list[str] = []
    for item in split(columns, ","):
        span = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", item)
        if item in names and not (span and 1 <= int(span[1]) <= len(names)):
            chosen.append(item)
        elif span and 1 <= int(span[1]) <= int(span[2] or span[1]) <= len(names):
            chosen += names[int(span[1]) - 1 : int(span[2] or span[1])]
        elif span:
            raise InputError(f"{path} has columns 1 to {len(names)}, so {item} is not among them.")
        else:
            raise InputError(f"In {path}: {unknown('column', item, names)}")
    if twice := sorted({name for name in chosen if chosen.count(name) > 1}):
        raise InputError(f"Choose each column once. These are repeated: {listed(twice)}.")
    return chosen


def _match(path: Path, fitted: Sequence[str], names: list[str], found: list[str]) -> list[str]:
    """The `fitted` columns by name, or those `found` if one side has only numbers for names."""
    missing = [name for name in fitted if name not in names]
    unnamed = any(all(map(_UNNAMED.fullmatch, side)) for side in (fitted, found))
    if unnamed and (missing or len(found) == len(fitted)):
        return found
    if missing:
        raise InputError(
            f"The separator was fitted to columns that {path} lacks: {listed(missing)}. If they "
            "were renamed, list them in the fitted order with --columns."
        )
    return list(fitted)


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
    if len(samples) < _LEAST_ROWS or samples.shape[1] < 2:
        return False
    return bool(samples[-1].any() and np.allclose(samples[:-1].sum(0), samples[-1], 1e-3, 0))


def _holds_codes(values: np.ndarray) -> bool:
    """Whether a column is whole numbers that seldom change, as event and epoch codes are."""
    if values.dtype.kind not in "fiu":
        return False
    values = np.nan_to_num(values)
    changes = np.count_nonzero(values[1:] != values[:-1])
    return bool(0 < changes < _MOST_CHANGES * len(values) and (values == np.round(values)).all())


def _is_clock(values: np.ndarray) -> bool:
    """Whether a column never turns back, or counts by one and wraps around."""
    if values.dtype.kind not in "fiu" or len(values) < 3:
        return False
    steps = np.diff(values.astype(float))
    moves, usual = steps[steps != 0], np.median(steps)
    if len(moves) < min(_LEAST_ROWS, len(steps)):
        return False
    ticking = usual > 0 and np.isclose(steps, usual, rtol=1e-6, atol=0).mean() > 0.9
    return bool((moves > 0).all() or (moves < 0).all() or ticking)
