"""Traces and spectra of slow signals, such as EEG and ECG."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import welch

_CLOSE_UP, _MOST_POINTS, _SEGMENT = 1000, 800, 512
_ROW_INCHES = 0.62


class Axis(NamedTuple):
    """How samples are spaced, and what to call time and frequency."""

    rate: float
    time: str
    frequency: str


def traces(signals: np.ndarray, names: Sequence[str], axis: Axis) -> Figure:
    """A row for each of `(samples, signals)`: all of it, a close-up of its middle, its spectrum."""
    figure = Figure(figsize=(10, 0.9 + _ROW_INCHES * len(names)), layout="constrained")
    grid = figure.subplots(len(names), 3, sharex="col", squeeze=False, width_ratios=(3, 4, 2))
    samples = len(signals)
    starts = np.unique(np.linspace(0, samples - 1, _MOST_POINTS).astype(int))
    length = min(_CLOSE_UP, max(samples // 4, 2))
    near = np.arange(length) + (samples - length) // 2
    for (whole, close, spectrum), signal, name in zip(grid, signals.T, names, strict=True):
        signal = signal - signal.mean()
        # The extremes of each stretch, so that no spike falls between two points.
        lows, highs = (bound.reduceat(signal, starts) for bound in (np.minimum, np.maximum))
        whole.plot(
            starts.repeat(2) / axis.rate, np.column_stack([lows, highs]).ravel(), linewidth=0.5
        )
        close.plot(near / axis.rate, signal[near], linewidth=0.6)
        frequencies, powers = welch(signal, axis.rate, nperseg=min(_SEGMENT, samples))
        levels = 10 * np.log10(powers[1:] / (powers.max() or 1) + 1e-12)
        spectrum.plot(frequencies[1:], levels, linewidth=0.8, color="tab:red")
        spectrum.set(ylim=(-50, 5), yticks=(-40, 0))
        whole.set_ylabel(name[:24], rotation=0, ha="right", va="center", parse_math=False)
        for axes in (whole, close):
            axes.set_yticks([])
        for axes in (whole, close, spectrum):
            axes.margins(x=0)
            axes.tick_params(labelsize=8)
    for axes, title in zip(
        grid[0], ("Whole", "Close-up", "Spectrum (dB from its peak)"), strict=True
    ):
        axes.set_title(title, fontsize=10)
    for axes, label in zip(grid[-1], (axis.time, axis.time, axis.frequency), strict=True):
        axes.set_xlabel(label, fontsize=9, parse_math=False)
    return figure
