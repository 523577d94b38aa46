"""The `sweep` command."""

import sys
from pathlib import Path

import pandas as pd

from jaxbss.cli.progress import progress_bar
from jaxbss.errors import InputError
from jaxbss.sweep.driver import Sweep
from jaxbss.sweep.tables import varying

_MOST_LINES, _MOST_REASONS = 100, 5


def forecast(sweep: Sweep, folder: Path | None) -> None:
    """Say what there is to do."""
    runs, missing, compilations, doomed = sweep.forecast(folder)
    scenes, methods, seeds = map(len, sweep.grid[:3])
    print(f"Runs: {runs} (scenes x methods x seeds: {scenes} x {methods} x {seeds})")
    print(f"To do: {missing}\nCompilations: {compilations}")
    for reason in doomed[:_MOST_REASONS]:
        print(f"Will fail: {reason}", file=sys.stderr)


def run(sweep: Sweep, folder: Path, workers: int | None, scheduler: str | None) -> None:
    """Run what is missing, and print the summary."""
    with progress_bar("Sweeping", measured=True) as progress:
        report = sweep.run(folder, workers=workers, scheduler=scheduler, progress=progress)
    scores = dict.fromkeys([*(figure.y for figure in sweep.config.figures), "si_sdr", "amari"])
    print(
        _table(
            report.summary,
            [name for name in scores if name in report.summary and name != "seconds"],
        )
    )
    print(
        f"{report.runs} runs, of which {report.reused} were already done: {folder / 'results.csv'}"
    )
    if failed := report.failures.total():
        reasons = [
            f"{count} x {reason}" for reason, count in report.failures.most_common(_MOST_REASONS)
        ]
        reasons += ["results.csv has the rest."] * (len(report.failures) > _MOST_REASONS)
        raise InputError("\n  ".join([f"{failed} of {report.runs} runs failed.", *reasons]))


def _table(summary: pd.DataFrame, scores: list[str]) -> str:
    names = [*varying(summary, "scene"), *varying(summary, "method")]
    summary, hidden = summary.head(_MOST_LINES), len(summary) - _MOST_LINES
    table = summary[names].map(lambda value: "" if pd.isna(value) else str(value))
    table.columns = [name.partition(".")[2] or name for name in names]
    counts = [name for name in ("runs", "doubtful", "failed") if summary[name].any()]
    table[counts] = summary[counts]
    for name in scores:
        table[f"{name} (95%)"] = list(map(_with_interval, summary[name], summary[f"{name}_ci"]))
    table["seconds"] = summary["seconds"].map("{:.3g}".format).replace("nan", "")
    return table.to_string(index=False) + f"\nsummary.csv has {hidden} more rows." * (hidden > 0)


def _with_interval(mean: float, half: float) -> str:
    digits = 4 if abs(mean) < 1 and not half > 0.1 else 2
    return " +- ".join(f"{value:.{digits}f}" for value in (mean, half) if pd.notna(value))
