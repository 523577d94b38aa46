"""Work out from its first lines how a text table is laid out."""

import csv
import itertools
import re
from typing import NamedTuple

_DELIMITERS = ("\t", ";", ",", "|", " ")
_DECIMAL_COMMA = re.compile(r"[-+\N{MINUS SIGN}]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([,.]\d{3})+")
# Such as (12), 12- or 1 234,5. Their column is a sensor, so that an error can name the cell.
_DRESSED = re.compile(r"[-+(\N{MINUS SIGN}]?\d+([,.'\s]\d{3})*([,.]\d+)?[-)]?")
_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-", "?"}
_COMMENT = ("#", "%")


class Layout(NamedTuple):
    """The shape of a text table."""

    delimiter: str  # " " is any run of white space
    decimal: str
    start: int  # the index of the first line of data
    numeric: list[bool]  # for each column, whether it mostly holds numbers
    names: list[str] | None
    grouped: str | None  # a value whose mark may be a decimal one or may group thousands


def find_layout(lines: list[str]) -> Layout | None:
    """The layout under which most of `lines` are numbers, or None if under none they are."""
    data = [(i, line) for i, line in enumerate(lines) if is_filled(line) and not is_comment(line)]
    body = [line for _, line in data[len(data) // 2 :]]

    if not body:
        return None
    delimiter = max(_DELIMITERS, key=lambda candidate: _merit(body, candidate))
    rows = [split(line, delimiter) for line in body]
    widths = [len(row) for row in rows]
    width = max(set(widths), key=widths.count)
    rows = [row for row in rows if len(row) == width]
    columns = list(zip(*rows, strict=True))
    numeric = [2 * sum(map(_looks_numeric, cells)) > sum(map(bool, cells)) for cells in columns]
    if not any(numeric):
        return None

    start = next(index for index, line in data if _is_data(split(line, delimiter), numeric))
    values = [
        cell for row in rows for cell, wanted in zip(row, numeric, strict=True) if wanted and cell
    ]
    names = _header(lines[:start], delimiter, numeric)
    if names is None and _only_counts(split(lines[start], delimiter), values):
        names, start = split(lines[start], delimiter), start + 1
    decimal = (
        ","
        if 2 * sum("," in cell for cell in values) > sum("." in cell for cell in values)
        else "."
    )
    return Layout(delimiter, decimal, start, numeric, names, _doubtful(values))


def split(line: str, delimiter: str) -> list[str]:
    """The cells of one line, without their quotes and surrounding space."""
    if delimiter == " ":
        line = " ".join(line.split())
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    ]


def is_filled(line: str) -> bool:
    """Whether a line has more than delimiters."""
    return bool(line.strip('\t;,| \r\n"\x1a'))


def is_comment(line: str) -> bool:
    """Whether a line is a remark. A spreadsheet's error value starts like one, but is data."""
    return line.lstrip().startswith(_COMMENT) and not re.match(r"\s*#(N/A|[A-Z/0]+[!?])", line)


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return bool(_DECIMAL_COMMA.fullmatch(cell))
    return True


def _merit(lines: list[str], delimiter: str) -> tuple[bool, float, float]:
    """Whether `delimiter` gives several numbers a line, and what share of the cells they are."""
    cells = [cell for line in lines for cell in split(line, delimiter) if cell]
    roughly, exactly = sum(map(_looks_numeric, cells)), sum(map(_is_number, cells))
    return roughly >= 1.5 * len(lines), roughly / max(len(cells), 1), exactly / max(len(cells), 1)


def _looks_numeric(cell: str) -> bool:
    return _is_number(cell) or bool(_DRESSED.fullmatch(cell))


def _is_data(cells: list[str], numeric: list[bool]) -> bool:
    """Whether a row holds samples, even if some are damaged, and is not a title or a header."""
    wanted = list(itertools.compress(cells, numeric))
    numbers = sum(map(_looks_numeric, wanted))
    words = sum(not _looks_numeric(cell) and cell.lower() not in _MISSING for cell in wanted)
    return numbers >= max(words, 1) and (len(cells) == len(numeric) or numbers == len(wanted))


def _header(lines: list[str], delimiter: str, numeric: list[bool]) -> list[str] | None:
    """The line above the data that has the most different names, as a row of units has not."""
    rows = [split(line.lstrip("#% "), delimiter) for line in lines if is_filled(line)]
    # R leaves out the heading of its row labels, and some writers end each row with a delimiter.
    width = len(numeric)
    rows = [
        row if len(row) != width - 1 else [*row, ""] if not numeric[-1] else ["", *row]
        for row in rows[-3:]
    ]
    rows = [row[:width] for row in rows if len(row) >= width and not any(row[width:])]
    rows = [row for row in rows if sum(map(bool, row)) >= max(sum(numeric) - 1, min(2, width))]
    return max(rows, key=lambda row: len(set(row)), default=None)


def _only_counts(cells: list[str], values: list[str]) -> bool:
    """Whether a first row just numbers the columns, as pandas does when they have no names."""
    cells = cells[1:] if cells[:1] == [""] else cells
    counts = [[str(first + index) for index in range(len(cells))] for first in (0, 1)]
    whole = all(value.lstrip("+-").isdigit() for value in values)
    return cells in counts and (len(cells) > 3 or not whole)


def _doubtful(values: list[str]) -> str | None:
    """One like 1,234 among small whole numbers, if every value with a mark is like that."""
    marked = [value for value in values if "," in value or "." in value]
    plain = [value for value in values if value.lstrip("+-").isdigit()]
    if (
        marked
        and plain
        and all(map(_THOUSANDS.fullmatch, marked))
        and all(len(v.lstrip("+-")) <= 3 for v in plain)
    ):
        return marked[0]
    return None
