"""A sweep from its config to its folder of results."""

import collections
import importlib.metadata
import json
import platform
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from jaxbss.errors import InputError, unknown
from jaxbss.files import PathLike, staged
from jaxbss.io import frames
from jaxbss.settings import Setting
from jaxbss.solvers.loop import Progress
from jaxbss.sweep import cluster, config, grid, planning, scoring, store, tables

_WORKERS = Setting(int, "", 1, cluster.MOST_WORKERS)
_PACKAGES = ("jaxbss", "jax", "jaxlib", "numpy", "scipy", "optax")
# While a sweep runs, its tables are rewritten this seldom, and for at most this share of the time.
_REFRESH_SECONDS, _REFRESH_SHARE = 20, 0.01


class Forecast(NamedTuple):
    """What a sweep has left to do, and why some of that will fail."""

    runs: int
    missing: int
    compilations: int
    doomed: list[str]


class Report(NamedTuple):
    """How a sweep went.

    Attributes:
        summary: A row for each scene and method: each number's mean, and with `_ci` the half-width
            of its 95% interval.
        reused: How many of the `runs` were already done.
        failures: How many failed, for each reason.
    """

    summary: pd.DataFrame
    runs: int
    reused: int
    failures: collections.Counter[str]


class Sweep:
    """The runs that a config describes. Making one checks the config, and runs nothing.

    Args:
        overrides: Each `KEY=VALUE`, as for `--set`.
        plugins: The files and modules whose code the config may run.
    """

    def __init__(
        self, path: PathLike, overrides: Sequence[str] = (), plugins: Sequence[str] = ()
    ) -> None:
        self.config = config.read(Path(path), overrides)
        self.grid = grid.expand(self.config, Path(path).parent, plugins)
        shown = {key: None for p in (*self.grid.scenes, *self.grid.methods) for key in p.shown}
        numbers = [*scoring.COLUMNS, "iterations", "seconds"]
        for index, figure in enumerate(self.config.figures):
            with config.naming(f"figures.{index}"):
                if len(full := [key for key in shown if key.endswith(f".{figure.x}")]) == 1:
                    figure.x = full[0]
                if figure.x is not None and figure.x not in shown.keys() - {"recording"}:
                    raise unknown("x", figure.x, shown)
                if figure.y not in numbers and set(self.grid.metrics) <= {grid.BSS_EVAL}:
                    raise unknown("y", figure.y, numbers)

    def forecast(self, folder: PathLike | None = None) -> Forecast:
        """What `run` would do in `folder`."""
        with store.opened(None if folder is None else Path(folder), writing=False) as runs:
            plan = planning.plan(self.grid, runs)
        return Forecast(self.grid.runs, plan.missing, plan.compilations, plan.doomed)

    def run(
        self,
        folder: PathLike,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: Progress | None = None,
    ) -> Report:
        """Do the runs that `folder` lacks, and write its tables and figures.

        Args:
            workers: Start a local Dask cluster of this many.
            scheduler: Or join the one at this address.
        """
        if workers is not None and _WORKERS.check("workers", workers) and scheduler:
            raise InputError("Give workers or a scheduler, not both.")
        folder = Path(folder)
        with store.opened(folder, writing=True) as runs:
            plan = planning.plan(self.grid, runs)
            if plan.missing:
                runs.describe([*self.grid.scenes, *self.grid.methods])
                with cluster.pool(workers, scheduler) as pool:
                    runs.note(_environment(pool.machine))
                    self._work(folder, plan, pool, progress)
            summary, failures = self._publish(folder, runs, with_figures=True)
        return Report(summary, self.grid.runs, self.grid.runs - plan.missing, failures)

    def _work(
        self, folder: Path, plan: planning.Plan, pool: cluster.Pool, progress: Progress | None
    ) -> None:
        done, due = 0, time.monotonic() + _REFRESH_SECONDS
        for rows in pool.map(plan.tasks(pool.machine)):
            plan.store.add(rows)
            done += len(rows)
            if progress:
                progress(done / plan.missing)
            if (began := time.monotonic()) > due:
                self._publish(folder, plan.store, with_figures=False)
                due = began + max(_REFRESH_SECONDS, (time.monotonic() - began) / _REFRESH_SHARE)

    def _publish(self, folder: Path, runs: store.Store, with_figures: bool) -> tables.Tally:
        manifest = {
            "format": store.FORMAT,
            "version": store.VERSION,
            "config": self.config.model_dump(),
            "scenes": [{"kind": p.name} | p.values for p in self.grid.scenes],
            "methods": [{"name": p.name} | p.values for p in self.grid.methods],
            "environments": runs.notes(),
        }
        names = "results.csv", "summary.csv", "sweep.json"
        with staged([folder / name for name in names]) as (results, summary, description):
            tally = tables.write(results, self.grid, runs)
            frames.write(summary, tally.summary)
            description.write_text(json.dumps(manifest, indent=1, default=str), "utf-8")
        for stale in folder.glob(store.FIGURES):
            stale.unlink()
        for number, wanted in enumerate(self.config.figures * with_figures, 1):
            from jaxbss.sweep import figures  # matplotlib is slow to import

            if wanted.y in tally.summary and (
                figure := figures.draw(tally.summary, wanted.y, wanted.x)
            ):
                with staged(
                    [folder / f"figure_{number}.{kind}" for kind in ("png", "pdf")]
                ) as drafts:
                    for draft in drafts:
                        figure.savefig(draft, dpi=130)
        return tally


def _environment(machine: planning.Machine) -> dict[str, Any]:
    versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
    return {"python": platform.python_version(), **versions, "device": machine._asdict()}
