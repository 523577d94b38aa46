"""Sources mixed by columns that turn through a right angle, and how estimates are scored."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from scipy.signal import resample_poly

import jaxbss
from jaxbss.bayes import Prior

NOISE = 0.0025
SETTLING = 200  # samples that are not scored for methods that adapt as they go


class Scene(NamedTuple):
    """A mixture and its truth."""

    x: np.ndarray  # (samples, channels)
    sources: np.ndarray  # (samples, sources)
    mixing: np.ndarray  # (samples, channels, sources)
    states: np.ndarray | None
    prior: Prior | None  # with the true parameters as known


def _prior(
    sources: int, means: tuple[float, ...], variances: tuple[float, ...], stay: float
) -> Prior:
    transitions = np.where(np.eye(2), stay, 1 - stay)
    return Prior(
        sources=sources,
        means=means,
        variances=variances,
        transitions=transitions,
        noise=NOISE,
        drift=1e-4,
    )


PRIORS = {
    "S": _prior(2, (0, 0), (0.01, 1.99), 0.95),
    "B": _prior(2, (-1, 1), (0.01, 0.01), 0.8),
    "U": _prior(3, (0, 0), (0.01, 1.99), 0.95),
    "on-off": _prior(2, (0, 0), (0, 2), 0.98),
    "4x4": _prior(4, (0, 0), (0.01, 1.99), 0.95),
}


ON_OFF = PRIORS["on-off"]


def turning(sources: int, samples: int, channels: int = 2) -> np.ndarray:
    """Unit columns. In two channels they start 60 degrees apart; in more, at right angles."""
    turn = np.linspace(0, np.pi / 2, samples)[:, None]
    if channels == 2:
        angles = np.radians(20 + 60 * np.arange(sources)) + turn
        return np.stack([np.cos(angles), np.sin(angles)], 1)
    start = np.linalg.qr(np.random.default_rng(0).normal(size=(channels, channels)))[0][:, :sources]
    return np.cos(turn)[..., None] * start + np.sin(turn)[..., None] * (
        np.kron(np.eye(channels // 2), [[0, -1], [1, 0]]) @ start
    )


def mix(sources: np.ndarray, random: np.random.Generator, channels: int = 2) -> Scene:
    mixing = turning(sources.shape[1], len(sources), channels)
    noise = NOISE**0.5 * random.normal(size=(len(sources), channels))
    return Scene(np.einsum("tcs,ts->tc", mixing, sources) + noise, sources, mixing, None, None)


def switching(name: str, seed: int, samples: int = 1000) -> Scene:
    """One of `PRIORS`: each source hops between two Gaussians."""
    prior, random = PRIORS[name], np.random.default_rng([seed, *name.encode()])
    hops = random.random((samples, prior.sources)) > prior.transitions[0, 0]
    states = (hops.cumsum(0) + random.integers(2, size=prior.sources)) % 2
    sources = random.normal(np.array(prior.means)[states], np.sqrt(prior.variances)[states])
    return mix(sources, random, 4 if name == "4x4" else 2)._replace(states=states, prior=prior)


def speech(seed: int, data: Path | None, samples: int = 12_000) -> Scene:
    """Two talkers at 4 kHz: real ones from `data`, or synthetic."""
    random = np.random.default_rng(seed)
    if data:
        paths = random.choice(sorted((data / "speech").glob("*.flac")), 2, replace=False)
        talkers = np.stack([soundfile.read(path, 4 * samples, 8000)[0] for path in paths], 1)
    else:
        talkers = jaxbss.scenes.synthetic_talkers(2, 4 * samples, seed=seed)
    talkers = resample_poly(talkers, 1, 4)
    return mix(talkers / talkers.std(0), random)


def pairing(scene: Scene, estimates: np.ndarray, skip: int = 0) -> tuple[float, list[int]]:
    """The mean SI-SDR in dB, with one order and one scale a source, and that order."""
    truth, estimates = scene.sources[skip:], np.asarray(estimates, float)[skip:]
    shares = (truth.T @ estimates) ** 2 / np.outer((truth**2).sum(0), (estimates**2).sum(0))
    ratios, each = 10 * np.log10(shares / (1 - shares)), range(truth.shape[1])
    order = max(itertools.permutations(each), key=lambda order: ratios[each, order].sum())
    return ratios[each, order].mean(), list(order)


def angle(scene: Scene, mixing: np.ndarray, order: list[int], skip: int = 0) -> float:
    """The mean error of the columns' directions in degrees, whatever their signs."""
    mixing = np.asarray(mixing, float)[skip:, :, order]
    cosines = np.abs((mixing * scene.mixing[skip:]).sum(1)) / np.linalg.norm(mixing, axis=1)
    return np.degrees(np.arccos(np.minimum(cosines, 1))).mean()
