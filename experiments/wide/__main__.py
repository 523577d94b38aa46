"""First-call and warm time, and peak memory, of every method through every interface.

Figures are added to a CSV file as they come, and the same command measures only what it lacks.
"""

import argparse
import itertools
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

import jaxbss
from experiments.tables import heading, row
from experiments.wide.cells import INTERFACES, Cell, Figures, applies
from experiments.wide.problems import SIZES

KEY = ["size", "method", "interface"]
COLUMNS = [*KEY, *Figures._fields, "failure"]


def measure(size: str, method: str, interface: str, limit: float) -> dict[str, Any]:
    """The figures, or why there are none."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            return INTERFACES[interface](Cell(method, size, Path(folder), limit))._asdict()
        except ChildProcessError as error:
            reason = str(error).splitlines()[-1]
            if "timed out" in reason:
                return {"failure": f"Over {limit:g} s"}
            return {"failure": "Refused" if re.match(r"(\S*Input)?Error:", reason) else reason}


def text(cell: Any) -> str:
    """`first / warm / peak`, and the score if there is one."""
    if pd.notna(cell.failure):
        return cell.failure
    score = f", {cell.si_sdr:.0f} dB" if pd.notna(cell.si_sdr) else ""
    return f"{cell.first:.1f} / {float(f'{cell.warm:.2g}'):g} / {cell.peak:.1f}{score}"


def show(results: pd.DataFrame) -> None:
    """Print a table for each size."""
    for size, rows in results.groupby("size", sort=False):
        names = [name for name in INTERFACES if name in set(rows["interface"])]
        heading(f"Method, {size}", *names)
        for method, cells in rows.groupby("method", sort=False):
            found = {cell.interface: text(cell) for cell in cells.itertuples()}
            row(f"`{method}`", *(found.get(name, "") for name in names))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the CSV file")
    parser.add_argument("--methods", nargs="+", default=[*jaxbss.METHODS], help="or FILE.py:name")
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=[*INTERFACES])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--limit", type=float, default=300, help="the most seconds for a process")
    options = parser.parse_args(arguments)
    if not options.output.exists():
        pd.DataFrame(columns=COLUMNS).to_csv(options.output, index=False)
    done = pd.read_csv(options.output, index_col=KEY).index
    for key in itertools.product(options.sizes, options.methods, options.interfaces):
        if key not in done and applies(Cell(key[1], key[0]), key[2]):
            print(*key, file=sys.stderr)
            found = dict(zip(KEY, key, strict=True)) | measure(*key, options.limit)
            frame = pd.DataFrame([found], columns=COLUMNS)
            frame.to_csv(options.output, mode="a", header=False, index=False)
    show(pd.read_csv(options.output))


if __name__ == "__main__":
    main()
