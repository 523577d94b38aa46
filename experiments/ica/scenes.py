"""The data that ICA is timed on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxbss.sweep import kinds


class Problem(NamedTuple):
    """A mixture `(samples, channels)`, and its mixing matrix if that is known."""

    x: np.ndarray
    mixing: np.ndarray | None


def named(name: str, seed: int, data: Path | None = None) -> Problem:
    """The real `eeg`, or `CHANNELSxSAMPLES` of alternately Laplacian and uniform sources."""
    if name == "eeg" and data:
        return Problem(np.load(data / "biomed" / "eeg_eeglab_32ch_128hz.npy").astype(float), None)
    channels, samples = map(int, name.split("x"))
    case = kinds.Independent(sources=channels, samples=samples).draw(seed)
    return Problem(case.mixture, case.mixing)
