"""Tell which of a table's columns are sensors."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxbss.errors import InputError, listed, unknown
from jaxbss.io.layout import split

UNNAMED = re.compile(r"column \d+")
LEAST_ROWS, _MOST_CHANGES = 10, 0.05


def chosen_columns(path: Path, columns: str, names: list[str]) -> list[str]:
    """Those of `names` that a list such as `Fz,Cz,5-8` picks."""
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


def fitted_columns(
    path: Path, fitted: Sequence[str], names: list[str], found: list[str]
) -> list[str]:
    """The `fitted` columns by name, or those `found` if one side has only numbers for names."""
    missing = [name for name in fitted if name not in names]
    unnamed = any(all(map(UNNAMED.fullmatch, side)) for side in (fitted, found))
    if unnamed and (missing or len(found) == len(fitted)):
        return found
    if missing:
        raise InputError(
            f"The separator was fitted to columns that {path} lacks: {listed(missing)}. If they "
            "were renamed, list them in the fitted order with --columns."
        )
    return list(fitted)


def holds_codes(values: np.ndarray) -> bool:
    """Whether a column is whole numbers that seldom change, as event and epoch codes are."""
    if values.dtype.kind not in "fiu":
        return False
    values = np.nan_to_num(values)
    changes = np.count_nonzero(values[1:] != values[:-1])
    return bool(0 < changes < _MOST_CHANGES * len(values) and (values == np.round(values)).all())


def is_clock(values: np.ndarray) -> bool:
    """Whether a column never turns back, or counts by one and wraps around."""
    if values.dtype.kind not in "fiu" or len(values) < 3:
        return False
    steps = np.diff(values.astype(float))
    moves, usual = steps[steps != 0], np.median(steps)
    if len(moves) < min(LEAST_ROWS, len(steps)):
        return False
    ticking = usual > 0 and np.isclose(steps, usual, rtol=1e-6, atol=0).mean() > 0.9
    return bool((moves > 0).all() or (moves < 0).all() or ticking)
