"""The paper's figures, by its own block rule."""

from typing import Any

import numpy as np
from scipy.linalg import solve_toeplitz
from scipy.signal import correlate, lfilter

import jaxbss
from experiments.paper import scenes
from experiments.reproduction import Study
from jaxbss.scenes import Scene

ORDER = 9


def by_block_rule(x: np.ndarray, method: str, **settings: Any) -> jaxbss.FIRSeparator:
    """The separator that the paper's rule finds, at the settings of its Table 1."""
    return jaxbss.separate(x, method, solver="block", taps=256, **settings).separator


def residuals(x: np.ndarray) -> np.ndarray:
    """Each of `(samples, channels)` through its own prediction-error filter, by SciPy."""
    columns = []
    for channel in x.T:
        lags = correlate(channel, channel)[len(x) - 1 : len(x) + ORDER]
        columns.append(lfilter(np.r_[1, -solve_toeplitz(lags[:-1], lags[1:])], 1, channel))
    return np.column_stack(columns)


def rejection(separator: jaxbss.FIRSeparator, scene: Scene) -> float:
    """The paper's measure, the ISR of the taps, negated so that more is better."""
    return -float(np.mean(jaxbss.metrics.isr(separator.filters, scene.filters)))


def draws(study: Study, count: int) -> list[Scene]:
    """Speech through mixing systems of the paper's kind."""
    random = study.random
    return [scenes.speech(study.data, random, scenes.restricted(random)) for _ in study.runs(count)]


def shapes(study: Study) -> None:
    """Figure 2: the shape of the score

    Stand-ins throughout: other talkers, and random 5-tap systems, since the paper's is not given.
    NGA-LP with the predictors folded back, mean of 30 draws, in dB of rejection (-ISR).
    """
    mixtures, grid = draws(study, 30), [0.3, 0.5, 0.7, 0.85, 1.0, 1.3, 1.6, 2.0]

    def mean(**settings: Any) -> float:
        fits = [by_block_rule(scene.mixture, "nga-lp", **settings) for scene in mixtures]
        return np.mean([*map(rejection, fits, mixtures)])

    curves = {n: [mean(shape=shape, iterations=n) for shape in grid] for n in (15, 30)}
    study.table(["Shape", *map(str, grid)], [[f"Pass {n}", *row] for n, row in curves.items()])
    with study.figure("2", "the best shape is 0.7, and 1 reaches 0.6 of it.") as axes:
        for passes, curve in curves.items():
            axes[0, 0].plot(grid, curve / np.max(curve), "o-", label=f"Measured, pass {passes}")
        axes[0, 0].plot([0.7, 1], [1, 0.6], "k*", markersize=12, label="Published")
        axes[0, 0].set(xlabel="Shape", ylabel="Rejection in dB, over the best")
        axes[0, 0].legend()


def convergence(study: Study) -> None:
    """Figure 3: what prediction and the shape add

    Mean of 30 draws, in dB of rejection (-ISR) after each number of passes. "As printed" adapts on
    the residuals and applies the filters to the mixtures, without the predictors.
    """
    mixtures, passes = draws(study, 30), [1, 5, 10, 15, 20, 30]
    variants = {
        "NGA": lambda x, n: by_block_rule(x, "nga", iterations=n),
        "NGA-LP, shape 1": lambda x, n: by_block_rule(x, "nga-lp", iterations=n, shape=1),
        "NGA-LP, shape 0.7": lambda x, n: by_block_rule(x, "nga-lp", iterations=n),
        "As printed, shape 0.7": lambda x, n: by_block_rule(
            residuals(x), "nga", iterations=n, shape=0.7
        ),
    }
    curves = {
        name: np.mean([[rejection(fit(s.mixture, n), s) for n in passes] for s in mixtures], 0)
        for name, fit in variants.items()
    }
    study.table(["Passes", *map(str, passes)], [[name, *row] for name, row in curves.items()])
    published = "NGA-LP is about 5 dB better than NGA, and about 15 dB with a shape of 0.7."
    with study.figure("3", published) as axes:
        for name, curve in curves.items():
            axes[0, 0].plot(passes, -curve, "o-", label=name)
        for colour, gain in (("C1", 5), ("C2", 15)):
            label = f"Published: NGA less {gain} dB"
            axes[0, 0].plot(passes, -curves["NGA"] - gain, f"{colour}:", label=label)
        axes[0, 0].set(xlabel="Passes", ylabel="ISR (dB)")
        axes[0, 0].legend(fontsize=8)


def spectra(study: Study) -> None:
    """The spectra before and after

    One draw. The raw outputs are nearly white, and projection back gives the sources their spectra.
    """
    (scene,) = draws(study, 1)
    result = jaxbss.separate(scene.mixture, "nga-lp")
    order = np.asarray(jaxbss.metrics.match(scene.references, result.sources))
    signals = {
        "Mixture": (scene.mixture[:, [0, 0]], "C7-"),
        "Raw output": (result.separator.outputs(scene.mixture)[:, order], "C1-"),
        "The source at microphone 1": (scene.references, "k-"),
        "Projected back": (result.sources[:, order], "C2--"),
    }
    with study.figure("spectra", "each source keeps its spectrum.", 1, 2) as axes:
        for source, axis in enumerate(axes[0]):
            for name, (columns, style) in signals.items():
                levels = scenes.spectra(columns)[:, source]
                axis.plot(
                    np.linspace(0, scenes.RATE / 2000, len(levels)), levels, style, label=name
                )
            axis.set(title=f"Source {source + 1}", xlabel="Frequency (kHz)", ylabel="dB")
        axes[0, 0].legend(fontsize=8)


ALL = [shapes, convergence, spectra]
