"""The peers as their users call them, from the mixture to its sources. Each gives its unmixing."""

import numpy as np
import picard as python_picard
from mne.preprocessing import infomax as mne_infomax
from sklearn.decomposition import FastICA

from jaxbss.sweep import Case, Found


def picard(
    x: np.ndarray, seed: int, tolerance: float, orthogonal: bool, extended: bool
) -> np.ndarray:
    whitener, rotation, _ = python_picard.picard(
        x.T, ortho=orthogonal, extended=extended, tol=tolerance, random_state=seed
    )
    return rotation @ whitener


def fastica(x: np.ndarray, seed: int, tolerance: float) -> np.ndarray:
    ica = FastICA(tol=tolerance, max_iter=1000, random_state=seed)
    ica.fit_transform(x)
    return ica.components_


def scikit_learn(case: Case, seed: int) -> Found:
    """For sweeps."""
    x = case.mixture.astype(float)
    unmixing = fastica(x, seed, 1e-4)
    return Found((x - x.mean(0)) @ unmixing.T, unmixing)


def infomax(x: np.ndarray, seed: int, extended: bool) -> np.ndarray:
    """MNE's takes white data, and stops by its own annealing."""
    centred, sphere = x - x.mean(0), whitener(x)
    return mne_infomax(centred @ sphere.T, extended=extended, rng=seed, verbose=False) @ sphere


def whitener(x: np.ndarray) -> np.ndarray:
    """The symmetric whitening matrix, in float64."""
    powers, axes = np.linalg.eigh(np.cov(x.T, bias=True))
    return axes / np.sqrt(powers) @ axes.T


def picard_from(
    white: np.ndarray, initial: np.ndarray, orthogonal: bool, extended: bool
) -> np.ndarray:
    """python-picard on data that is already white, from the rotation `initial`."""
    settings = {"ortho": orthogonal, "extended": extended, "tol": 1e-6}
    return python_picard.picard(white.T, whiten=False, w_init=initial, **settings)[1]
