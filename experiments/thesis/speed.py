"""How fast the thesis's algorithm and the default are. Run these on an idle machine."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import jaxbss
from experiments.reproduction import Study
from experiments.thesis import baseline, fits, scenes
from experiments.thesis.chapter4 import PUBLISHED
from experiments.timing import peak_bytes, timed


def speed(study: Study) -> None:
    """Speed: the 300 runs of Table 4.2

    One `vmap` beside a loop over SciPy's BFGS with an analytic gradient, to the same tolerance.
    """
    draws = [scenes.autoregressive(study.random, at) for at in PUBLISHED for _ in study.runs(60)]
    x = np.array([scene.mixture for scene in draws])
    batch = jnp.float32(x)
    matrices = [baseline.correlation_matrices(each, 5, 8) for each in x]
    reduce = jax.vmap(functools.partial(jaxbss.costs.correlations, taps=5, lags=8))
    solve = jax.vmap(lambda reduced: jaxbss.decorrelate(reduced, solver="bfgs")[0])
    settings = {"sources": 2, "taps": 5, "lags": 8, "solver": "bfgs"}
    whole = jax.vmap(lambda x: jaxbss.separate(x, "decorrelation", **settings).separator.filters)
    from_matrices = timed(lambda: [baseline.fit(each) for each in matrices])
    from_signals = timed(lambda: [baseline.fit(baseline.correlation_matrices(s, 5, 8)) for s in x])
    cases = {
        "`decorrelate`, from correlations": (from_matrices, solve, reduce(batch)),
        "The same, from the signals": (from_signals, lambda x: solve(reduce(x)), batch),
        "`separate`, which also checks, inverts and sorts": (from_signals, whole, batch),
    }
    rows = []
    for name, (theirs, function, argument) in cases.items():
        ours = timed(functools.partial(jax.jit(function), argument))
        scores = [np.mean([*map(fits.quality, run.result, draws)]) for run in (ours, theirs)]
        times = [f"{run.warm:.3f}" for run in (ours, theirs)]
        rows.append([name, ours.first, *times, f"{theirs.warm / ours.warm:.0f}x", scores])
    study.table(["What", "First s", "Warm s", "SciPy s", "Speed-up", "dB, both"], rows)


def scaling(study: Study) -> None:
    """Speed: an iteration against the length of the signal

    2 x 2, 5 taps, generated talkers. Milliseconds: the slope between a short and a long fit.
    """
    rows = []
    for samples in (100_000, 1_000_000):
        sources = scenes.clips(None, study.random, "ss", samples)
        x = np.float32(jaxbss.scenes.convolutive(sources, scenes.TABLE_4_1).mixture)
        fit = functools.partial(jaxbss.separate, x, "decorrelation", taps=5, tolerance=0)
        cells = []
        for settings, more in (({"solver": "bfgs"}, 50_000), ({}, 2000)):
            short, long = (
                timed(functools.partial(fit, iterations=count, **settings)).warm
                for count in (200, 200 + more)
            )
            cells.append(f"{1000 * (long - short) / more:.3f}")
        rows.append([samples, *cells])
    study.table(["Samples", "Thesis", "Default"], rows)


def long_filters(study: Study) -> None:
    """Speed: the default with 256 taps

    10 s of two talkers at 16 kHz, through 256 cross taps uniform in ±0.06. The memory is the whole
    process's, so run this one alone.
    """
    sources = scenes.clips(study.data, study.random, "ss", 160_000, 16_000)
    scene = jaxbss.scenes.convolutive(sources, scenes.random_filters(study.random, 2, 256, 0.06))
    run = timed(functools.partial(fits.default(256), scene))
    row = [fits.quality(run.result, scene), run.first, f"{run.warm:.2f}", peak_bytes() / 1e9]
    study.table(["Quality", "First s", "Warm s", "Peak GB"], [row])


ALL = [speed, scaling, long_filters]
