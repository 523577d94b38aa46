"""What each stage of the default earns, and how often talkers are counted rightly."""

import argparse
import contextlib
import dataclasses
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np

import jaxbss
from experiments.suite import RATE
from experiments.tables import heading, row
from jaxbss.dsp.talkers import count_talkers
from jaxbss.methods.spectral import multiscale
from jaxbss.pipelines.base import compiled
from jaxbss.solvers import alignment
from jaxbss.sweep import Case, audio

SEEDS = range(100, 108)
regroup, fit_matrix = multiscale.regroup, multiscale.fit_matrix
# Stages that are taken out of the fit, and then those taken out of its separator.
PATCHES = {
    "AuxIVA start": (
        multiscale,
        "regroup",
        lambda p, *rest: regroup(dataclasses.replace(p, guide=None), *rest),
    ),
    "Clustering": (multiscale, "regroup", lambda problem, *_: problem.guide),
    "Swaps of ranges": (alignment, "_by_block", lambda activity, trust, found: found),
    "One matrix": (multiscale, "fit_matrix", lambda *given: (fit_matrix(*given)[0], False)),
}
EDITS: dict[str, Callable[[np.ndarray], dict[str, Any]]] = {
    "Short window": lambda w: {"weights": np.float32([w[0] + w[1], 0, w[2]])},
    "Long window": lambda w: {"weights": np.float32([w[0] + w[2], w[1], 0])},
    "Mask": lambda w: {"postfilter": np.float32(0)},
}


def stages(data: Path) -> None:
    """The mean loss in dB without each stage."""
    talkers = {"talkers": data / "speech", "held_out": True}
    rooms = talkers | {"responses": data / "rir"}
    kinds = {
        "2x2": audio.Measured(**rooms),
        "Music": audio.Measured(music=data / "music", **rooms),
        "Noise": audio.Measured(noise=data / "noise", noise_db=-10, **rooms),
        "Short filters": audio.Filters(**talkers),
        "Panned": audio.Panned(**talkers),
        "3x3": audio.Measured(sources=3, microphones=3, **rooms),
    }
    cases = [kind.draw(seed) for kind in kinds.values() for seed in SEEDS]

    def fits(patch: Any) -> list[jaxbss.Separator]:
        compiled.cache_clear()
        jax.clear_caches()
        with patch, warnings.catch_warnings(action="ignore"):
            return [_fit(case) for case in cases]

    def means(separators: list[jaxbss.Separator]) -> np.ndarray:
        pairs = zip(separators, cases, strict=True)
        scores = [jaxbss.metrics.si_sdr(c.references, s(c.mixture)).mean() for s, c in pairs]
        return np.reshape(scores, (len(kinds), -1)).mean(1)

    whole = fits(contextlib.nullcontext())
    usual = means(whole)
    heading("Without", *kinds)
    for name, edit in EDITS.items():
        edited = [dataclasses.replace(s, **edit(np.asarray(s.weights))) for s in whole]
        row(name, *(f"{loss:z.1f}" for loss in usual - means(edited)))
    for name, patch in PATCHES.items():
        row(name, *(f"{loss:z.1f}" for loss in usual - means(fits(mock.patch.object(*patch)))))


def _fit(case: Case) -> jaxbss.Separator:
    return jaxbss.separate(
        case.mixture, sample_rate=RATE, sources=case.references.shape[1]
    ).separator


def counts(data: Path) -> None:
    """Of 40 measured scenes each, how many are counted rightly and how many too low."""
    places = {"talkers": data / "speech", "held_out": True, "responses": data / "rir"}
    heading("Talkers", "Microphones", "Right", "Too low")
    for talkers, microphones in [(2, 3), (2, 4), (2, 8), (3, 4), (3, 8), (4, 8), (3, 3), (4, 4)]:
        kind = audio.Measured(sources=talkers, microphones=microphones, **places)
        mixtures = (kind.draw(seed).mixture for seed in range(100, 140))
        found = np.array(
            [count_talkers(np.float32(x / x.std(0)).T, len(x), RATE) for x in mixtures]
        )
        row(talkers, microphones, (found == talkers).sum(), (found < talkers).sum())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["stages", "counts"])
    parser.add_argument("--data", type=Path, required=True, help="real speech and rooms")
    options = parser.parse_args()
    {"stages": stages, "counts": counts}[options.table](options.data)
