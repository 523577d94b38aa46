"""The mixtures of the thesis's chapters 4 to 6. Every draw comes from the generator passed in.

Only `autoregressive` is as published. The thesis's audio and its other filters are lost, so clips
from a data folder (or generated talkers) and random filters of the stated kind stand in.
"""

import functools
from pathlib import Path

import numpy as np
from scipy.signal import lfilter, resample_poly

from experiments.suite import RATE
from jaxbss import scenes
from jaxbss.io.audio import read
from jaxbss.scenes import Scene

Random = np.random.Generator
THESIS_RATE = 11_025
_SETTLING = 500


def unit_diagonal(first: object, second: object) -> np.ndarray:
    """The 2 x 2 system with these cross filters."""
    cross = np.atleast_2d(np.array([first, second], float).T).T
    filters = np.zeros((2, 2, cross.shape[1]))
    filters[[0, 1], [0, 1], 0], filters[[0, 1], [1, 0]] = 1, cross
    return filters


TABLE_4_1 = unit_diagonal(
    [-0.0611, 0.8487, -0.9091, -0.1885, 0.2591], [-0.1172, 0.8612, -0.9091, -0.0938, 0.4201]
)
EQUATION_4_49 = unit_diagonal(0.9091, 0.9091)
EQUATION_4_51 = unit_diagonal([-0.9091, -0.4408], [0.9091, -0.4662])
ILL_CONDITIONED = (np.ones((4, 4)) + 0.1 * np.eye(4))[..., None]


def random_filters(random: Random, size: int, taps: int, spread: float) -> np.ndarray:
    """A unit diagonal, and cross taps uniform in `±spread`."""
    filters = random.uniform(-spread, spread, (size, size, taps))
    filters[range(size), range(size)] = np.eye(1, taps)
    return filters


def free_field(random: Random) -> np.ndarray:
    """2 x 2: each source also reaches the far microphone, weaker and some samples later."""
    offsets = np.arange(16) - random.uniform(4, 8, (2, 1))
    taper = np.cos(np.pi * np.clip(offsets / 8, -0.5, 0.5))
    return unit_diagonal(*random.uniform(0.6, 0.9, (2, 1)) * np.sinc(offsets) * taper)


def all_pole(random: Random, angles: object, samples: int) -> np.ndarray:
    """Unit Gaussian noise through conjugate poles of radius 0.9, at `angles` in units of π."""
    poles = 0.9 * np.exp(1j * np.pi * np.atleast_1d(np.asarray(angles)))
    denominator = np.poly([*poles, *poles.conj()]).real
    return lfilter([1], denominator, random.normal(size=samples + _SETTLING))[_SETTLING:]


def autoregressive(
    random: Random, angle: float = 0.3, samples: int = 5000, noise_db: float | None = None
) -> Scene:
    """The scene of Table 4.2."""
    sources = np.column_stack([all_pole(random, at, samples) for at in (0.2, angle)])
    return scenes.convolutive(sources, TABLE_4_1, noise_db=noise_db, seed=random)


def quasi_stationary(random: Random, angles: np.ndarray, block: int = 4000) -> Scene:
    """Sources whose poles change in each block. `angles` is `(sources, blocks, pole pairs)`."""
    sources = [np.concatenate([all_pole(random, at, block) for at in each]) for each in angles]
    return scenes.convolutive(np.column_stack(sources), TABLE_4_1)


def clips(
    data: Path | None, random: Random, kinds: str, samples: int = 20_000, rate: int = THESIS_RATE
) -> np.ndarray:
    """`(samples, sources)` of unit variance: `kinds` has s for speech, m music and n noise."""
    if data is None:
        return scenes.synthetic_talkers(len(kinds), samples, rate, random)
    columns = {}
    for kind, folder in (("s", "speech"), ("m", "music"), ("n", "noise")):
        paths = sorted((data / folder).glob("*.flac"))
        chosen = random.choice(paths, kinds.count(kind), replace=False)
        columns[kind] = [_excerpt(_at_rate(path, rate), random, samples) for path in chosen]
    sources = np.column_stack([columns[kind].pop() for kind in kinds])
    return (sources - sources.mean(0)) / sources.std(0)


def audio(data: Path | None, random: Random, kinds: str, taps: int, spread: float) -> Scene:
    """`clips` through `random_filters`."""
    sources = clips(data, random, kinds)
    return scenes.convolutive(sources, random_filters(random, len(kinds), taps, spread))


def dry(scene: Scene) -> np.ndarray:
    """The sources of a scene whose mixing has a unit diagonal."""
    return np.diagonal(scene.images, axis1=1, axis2=2)


@functools.cache
def _at_rate(path: Path, rate: int) -> np.ndarray:
    return resample_poly(read(path).samples[:, 0].astype(float), rate, RATE)


def _excerpt(signal: np.ndarray, random: Random, samples: int) -> np.ndarray:
    return np.resize(signal[random.integers(max(len(signal) - samples, 1)) :], samples)
