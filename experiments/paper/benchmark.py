"""The default in rooms, and beside pyroomacoustics' TRINICON."""

import functools

import numpy as np

import jaxbss
from experiments import suite
from experiments.paper import scenes
from experiments.paper.figures import draws
from experiments.reproduction import Study
from experiments.thesis.fits import signal_ratio
from experiments.timing import timed


def rooms(study: Study) -> None:
    """Rooms

    Two talkers, 7.5 s at 8 kHz, 6 scenes a room. Mean dB.
    """
    mixtures = suite.narrowband_pairs(study.data, len(study.runs(6)), study.seed, 7.5)
    rows = []
    for taps in (256, 2048):
        results = [jaxbss.separate(scene.mixture, "nga-lp", taps=taps) for scene in mixtures]
        pairs = list(zip(results, mixtures, strict=True))
        gain = np.mean([suite.improvement(scene, result.sources) for result, scene in pairs])
        rows.append([taps, np.mean([scenes.sir(r.separator, s) for r, s in pairs]), gain])
    study.table(["Taps", "SIR", "SI-SDR gain"], rows)


def trinicon(study: Study) -> None:
    """Beside TRINICON

    30 draws of the paper's kind, 256 taps. Seconds are the mean over the draws of a warm call, from
    waveform to waveform. SIR is of the raw outputs, since TRINICON does not project back. A run
    of it that diverges counts as no separation.
    """
    from pyroomacoustics.bss import trinicon as peer

    def ours(x: np.ndarray) -> jaxbss.Separator:
        return jaxbss.separate(x, "nga-lp", taps=256).separator

    def theirs(x: np.ndarray, **settings: float) -> np.ndarray:
        with np.errstate(all="ignore"):
            filters = peer(x.T, filter_length=256, return_filters=True, **settings)[1]
        return filters.swapaxes(0, 1) if np.isfinite(filters).all() else np.eye(2)[..., None]

    methods = {
        "`nga-lp`": ours,
        "TRINICON": theirs,
        "TRINICON, a third of the step": functools.partial(theirs, mu=0.001),
        "TRINICON, three times the step": functools.partial(theirs, mu=0.009),
    }
    mixtures = draws(study, 30)
    runs = {
        name: [timed(functools.partial(method, scene.mixture), 3) for scene in mixtures]
        for name, method in methods.items()
    }
    seconds = {name: np.mean([run.warm for run in each]) for name, each in runs.items()}
    rows = []
    for name, each in runs.items():
        filters = [np.asarray(getattr(run.result, "filters", run.result)) for run in each]
        ratio = np.mean([*map(signal_ratio, filters, mixtures)])
        relative = f"{seconds[name] / seconds['`nga-lp`']:.1f}x"
        rows.append([name, ratio, each[0].first, f"{seconds[name]:.4f}", relative])
    study.table(["Method", "SIR", "First s", "Warm s", "Time"], rows)


ALL = [rooms, trinicon]
