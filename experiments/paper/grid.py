"""The scenes and scores of `configs/deconvolution.yaml`."""

from typing import Literal

import numpy as np

import jaxbss
from experiments.paper import scenes
from experiments.thesis.grid import as_case
from experiments.thesis.scenes import TABLE_4_1
from jaxbss.sweep import Case, Location, SceneKind

_SYSTEMS = {
    "paper": scenes.restricted,
    "table 4.1": lambda _: TABLE_4_1,
    "any": scenes.unrestricted,
}


class Speech(SceneKind):
    """Two talkers through 5 taps."""

    system: Literal["paper", "table 4.1", "any"]
    data: Location | None = None

    def draw(self, seed: int) -> Case:
        random = np.random.default_rng(seed)
        return as_case(scenes.speech(self.data, random, _SYSTEMS[self.system](random)))


def quality(result: jaxbss.Separation, case: Case) -> dict[str, float]:
    """SIR after projection back, whether it is under 20 dB, and the error of the spectra."""
    ratio = scenes.sir(result.separator, case.truth)
    error = scenes.spectral_error(result.sources, case.references)
    return {"signal_sir": ratio, "under_20_db": ratio < 20, "spectral_error": error}
