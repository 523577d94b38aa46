"""Write data frames, in which text stays text in a spreadsheet."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])")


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
