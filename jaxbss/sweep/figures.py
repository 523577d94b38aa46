"""Figures of a sweep's summary: means with their 95% intervals."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from jaxbss.sweep.tables import varying

_MOST_PANELS, _MOST_LINES, _MOST_TICKS, _ACROSS = 24, 40, 6, 3
_MARKERS = "osD^v<>"
_UNITS = dict.fromkeys(("si_sdr", "si_sdr_gain", "si_sdr_worst", "sdr", "sir", "sar"), " (dB)")
_POSITIVE = ("amari", "seconds")


def draw(summary: pd.DataFrame, y: str, x: str | None) -> Figure | None:
    """A panel for each scene, with `y` by method or against `x`. None if too many would show."""
    scenes, methods = (_labels(summary, section, x) for section in ("scene", "method"))
    panels, names = list(summary.groupby(scenes, sort=False)), list(dict.fromkeys(methods))
    if not 0 < len(panels) <= _MOST_PANELS or len(names) > _MOST_LINES:
        return None
    across, height = min(len(panels), _ACROSS), 2.8 if x else 1 + 0.25 * len(names)
    down = math.ceil(len(panels) / across)
    figure = Figure(figsize=(2.5 + 3.3 * across, height * down), layout="constrained")
    grid = figure.subplots(down, across, squeeze=False, sharey=not x).ravel()
    for axes, (title, rows) in zip(grid, panels, strict=False):
        for name, line in rows.groupby(methods, sort=False):
            index = names.index(name)
            style = {
                "marker": _MARKERS[index % 7],
                "color": f"C{index}",
                "capsize": 2,
                "label": f" {name}",  # matplotlib hides one that starts with an underscore
            }
            if x and line[x].isna().all():  # a method without that setting is a baseline
                axes.axhline(
                    line[y].mean(), color=style["color"], linestyle="--", label=style["label"]
                )
            elif x:
                line = line[line[x].notna()]
                axes.errorbar(_positions(line[x]), line[y], line[f"{y}_ci"].fillna(0), **style)
            else:
                axes.errorbar(line[y], [index], xerr=line[f"{y}_ci"].fillna(0), **style)
        axes.set_title(title, fontsize="medium", wrap=True)
        axes.grid(alpha=0.3)
        _label(axes, rows, y, x, names)
    for axes in grid[len(panels) :]:
        axes.remove()
    if x:
        lines: Any = {
            label: line
            for axes in figure.axes
            for line, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        figure.legend(lines.values(), lines, loc="outside right upper", fontsize="small")
    return figure


def _label(axes: Any, rows: pd.DataFrame, y: str, x: str | None, names: list[str]) -> None:
    score = y + _UNITS.get(y, "")
    if x is None:
        axes.set(xlabel=score, ylim=(len(names) - 0.5, -0.5))
        axes.set_yticks(range(len(names)), names)
    else:
        axes.set(xlabel=x.partition(".")[2] or x, ylabel=score)
        if _is_wide(places := np.unique(_positions(rows[x].dropna()))):
            _logarithmic(axes.xaxis, axes.set_xscale)
        if places.dtype.kind == "f" and len(places) <= _MOST_TICKS:
            axes.set_xticks(places)
    if y in _POSITIVE and _is_wide(rows[y].dropna().to_numpy()):
        _logarithmic(*((axes.yaxis, axes.set_yscale) if x else (axes.xaxis, axes.set_xscale)))


def _logarithmic(axis: Any, set_scale: Any) -> None:
    set_scale("log")
    axis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
    axis.set_major_formatter("{x:g}")


def _literal(text: str) -> str:
    """Matplotlib reads dollars as mathematics."""
    return text.replace("$", r"\$")


def _positions(values: pd.Series) -> np.ndarray:
    numeric = all(
        isinstance(value, int | float) and not isinstance(value, bool) for value in values
    )
    return values.to_numpy(float) if numeric else np.array([_literal(str(v)) for v in values])


def _is_wide(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and len(values) > 0 and values.max() > 10 * values.min() > 0


def _labels(summary: pd.DataFrame, section: str, x: str | None) -> pd.Series:
    """Each row's scene or method in words, leaving out the column `x`."""
    names = [name for name in varying(summary, section) if name != x]
    text = summary[names].map(repr)
    differs = text.groupby(summary[section].map(repr)).transform("nunique") > 1

    def label(index: int) -> str:
        row = summary.loc[index]
        settings = [f"{n.partition('.')[2]}={row[n]}" for n in names if differs.at[index, n]]
        return _literal(", ".join([str(row[section])] * (section != x) + settings))

    return summary.index.to_series().map(label)
