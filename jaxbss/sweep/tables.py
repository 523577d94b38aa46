"""A sweep's results as tables: a row for each run, and means with confidence intervals."""

import collections
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbss.errors import InputError
from jaxbss.files import PathLike
from jaxbss.io.frames import as_text
from jaxbss.sweep import scoring
from jaxbss.sweep.grid import Grid, Point
from jaxbss.sweep.store import FAILED, Store, check_version

_ROWS_AT_ONCE = 8192
_LAST = ("iterations", "seconds", "status", "reason")
_CONFIDENCE = 0.95


class Tally(NamedTuple):
    """What a pass over the results found."""

    summary: pd.DataFrame
    reasons: collections.Counter[str]


def read(folder: PathLike) -> pd.DataFrame:
    """The rows of `results.csv` in a sweep's `folder`."""
    if not (manifest := Path(folder, "sweep.json")).is_file():
        raise InputError(f"{folder} has no results of a sweep: there is no {manifest.name}.")
    check_version(json.loads(manifest.read_bytes())["version"], manifest)
    return pd.read_csv(Path(folder, "results.csv"), low_memory=False)


def columns(points: list[Point]) -> pd.DataFrame:
    """A row for each point, with the values as they were written."""
    return pd.DataFrame([point.shown for point in points], dtype=object)


def write(path: Path, grid: Grid, store: Store) -> Tally:
    """Write the grid's finished runs in its order, a part at a time."""
    scenes, methods = as_text(columns(grid.scenes)), as_text(columns(grid.methods))
    # The recordings of one folder are replicates, as seeds are.
    families = columns(grid.scenes).drop(columns="recording", errors="ignore")
    family = families.map(repr).groupby(list(families), sort=False).ngroup().to_numpy()
    found = store.columns()
    numbers = [name for name in scoring.COLUMNS if name in found or name == "si_sdr"]
    numbers += sorted(found - {*numbers, *_LAST})
    totals, reasons = None, collections.Counter[str]()
    rows = _rows(grid, store)
    with path.open("w", encoding="utf-8", newline="") as file:
        while (part := list(itertools.islice(rows, _ROWS_AT_ONCE))) or totals is None:
            scene, seed, method = np.array([row[:3] for row in part], int).reshape(-1, 3).T
            outcomes = pd.DataFrame(
                json.loads(f"[{','.join(row[3] for row in part)}]"), columns=[*numbers, *_LAST]
            )
            reasons.update(outcomes["reason"].dropna())
            sums = _sums(outcomes, [family[scene], method])
            named = [scenes.iloc[scene], methods.iloc[method], pd.DataFrame({"seed": seed})]
            counts = {name: "Int64" for name in ("found", "iterations") if name in outcomes}
            outcomes = as_text(outcomes.astype(counts))
            frame = pd.concat([each.reset_index(drop=True) for each in (*named, outcomes)], axis=1)
            frame.to_csv(file, header=totals is None, index=False, lineterminator="\n")
            totals = sums if totals is None else totals.add(sums, fill_value=0)
    totals = totals.sort_index()
    labels = families.iloc[np.unique(family, return_index=True)[1]], columns(grid.methods)
    named = [each.iloc[totals.index.get_level_values(i)] for i, each in enumerate(labels)]
    parts = [each.reset_index(drop=True) for each in (*named, _means(totals))]
    return Tally(pd.concat(parts, axis=1), reasons)


def _rows(grid: Grid, store: Store) -> Iterator[tuple[int, int, int, str]]:
    places = {method.digest: place for place, method in enumerate(grid.methods)}
    for index, scene in enumerate(grid.scenes):
        for seed, runs in itertools.groupby(
            store.outcomes(scene.digest, grid.seeds), lambda r: r[0]
        ):
            yield from sorted((index, seed, places[m], text) for _, m, text in runs if m in places)


def _sums(outcomes: pd.DataFrame, keys: list[Any]) -> pd.DataFrame:
    values = outcomes.drop(columns=["status", "reason"]).astype(float)
    doubtful, failed = ~outcomes["status"].isin(["ok", FAILED]), outcomes["status"] == FAILED
    states = pd.DataFrame({"runs": 1, "doubtful": doubtful, "failed": failed}, values.index)
    parts = {"count": values.notna(), "sum": values, "squares": values**2, "states": states}
    return pd.concat(parts, axis=1).groupby(keys).sum()


def _means(totals: pd.DataFrame) -> pd.DataFrame:
    """Each number's mean, and the half-width of its Student interval."""
    from scipy.special import stdtrit

    count = totals["count"].where(totals["count"] > 0)
    mean = totals["sum"] / count
    variance = (totals["squares"] - count * mean**2).clip(lower=0) / (count - 1).where(count > 1)
    half = stdtrit(count - 1, (1 + _CONFIDENCE) / 2) * np.sqrt(variance / count)
    pairs = {
        f"{name}{end}": part[name] for name in mean for end, part in (("", mean), ("_ci", half))
    }
    return pd.concat([totals["states"].astype(int), pd.DataFrame(pairs).round(6)], axis=1)


def varying(summary: pd.DataFrame, section: str) -> list[str]:
    """The columns of `scene` or `method` that it takes to tell the rows apart."""
    names = [name for name in summary if name.partition(".")[0] == section]
    text = summary[names].map(repr)
    within = text.groupby(section).nunique().max()
    return [section, *(name for name in names[1:] if within[name] > 1)]
