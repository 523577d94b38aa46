"""The paths of a drifting mixing matrix."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxbss.bayes.posterior import central_interval
from jaxbss.errors import InputError

_MOST_POINTS = 1000


def mixing_paths(draws: Any, probability: float = 0.9, truth: Any = None) -> Figure:
    """Each entry's posterior mean and credible band, in a panel for each source.

    Args:
        draws: `(draws, samples, channels, sources)`, such as `result.posterior.mixing`.
        probability: That the band holds at each sample.
        truth: `(samples, channels, sources)` in the same order and scale, to draw dashed.
    """
    if np.ndim(draws) != 4:
        raise InputError(
            "Give (draws, samples, channels, sources), such as result.posterior.mixing."
        )
    _, samples, channels, sources = np.shape(draws)
    times = np.arange(0, samples, max(samples // _MOST_POINTS, 1))
    shown = np.asarray(draws)[:, times]
    lows, highs = central_interval(np, shown, probability)
    figure = Figure(figsize=(9, 0.7 + 1.8 * sources), layout="constrained")
    panels = figure.subplots(sources, sharex=True, squeeze=False)[:, 0]
    for channel, source in np.ndindex(channels, sources):
        axes, entry, colour = panels[source], (..., channel, source), f"C{channel}"
        axes.plot(times, shown[entry].mean(0), colour, label=f"Channel {channel}")
        axes.fill_between(times, lows[entry], highs[entry], color=colour, alpha=0.25, linewidth=0)
        if truth is not None:
            axes.plot(times, np.asarray(truth)[times][entry], "k--", linewidth=0.8)
        axes.set(ylabel=f"Source {source + 1}", xmargin=0)
    panels[-1].set_xlabel("Sample")
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=channels,
        frameon=False,
    )
    return figure
