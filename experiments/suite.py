"""The seeded scenes that room-audio figures are measured on.

A data folder holds `speech/*.flac`, `rir/<room>/<position>.wav` and
`recordings/<name>/image_*.flac`, all at 16 kHz. Without one, talkers and rooms are generated.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxbss import metrics, scenes
from jaxbss.scenes import Scene

RATE = 16_000
NOISE_DB = -40
SIMULATED_T60 = (0.2, 0.4)


def rooms(
    data: Path | None, sources: int, microphones: int, per_room: int, seed: int, seconds: float = 8
) -> Iterator[Scene]:
    """`per_room` scenes from every room with enough positions and microphones."""
    random = np.random.default_rng([seed, sources, microphones])
    options = {"balance": True, "noise_db": NOISE_DB, "seed": random}
    if data is None:
        for t60 in np.repeat(SIMULATED_T60, per_room):
            dry = _talkers(None, sources, seconds, random)
            yield scenes.simulated(
                dry, RATE, t60=t60, microphones=microphones, **options
            ).with_peak(0.5)
        return
    for room in sorted((data / "rir").iterdir()):
        positions = sorted(room.glob("*.wav"))
        available = _read(positions[0]).shape[1]
        if len(positions) < sources or available < microphones:
            continue
        channels = np.linspace(0, available - 1, microphones).round().astype(int)
        for _ in range(per_room):
            dry = _talkers(data, sources, seconds, random)
            places = list(random.choice(positions, sources, replace=False))
            yield scenes.measured(dry, places, RATE, channels=channels, **options).with_peak(0.5)


def narrowband_pairs(data: Path | None, per_room: int, seed: int, seconds: float) -> list[Scene]:
    """Two talkers and microphones from `rooms`, at half the rate. The filters are not resampled."""
    from scipy.signal import resample_poly

    return [
        Scene(*(resample_poly(part, 1, 2) for part in scene[:2]), scene.filters)
        for scene in rooms(data, 2, 2, per_room, seed, seconds)
    ]


def live_pairs(data: Path) -> Iterator[Scene]:
    """Every two talkers of each live recording, added together. Their filters are unknown."""
    for folder in sorted((data / "recordings").iterdir()):
        for pair in itertools.combinations(map(_read, sorted(folder.glob("image_*"))), 2):
            yield Scene(sum(pair), np.stack(pair, axis=1), np.zeros((2, 2, 0)))


def score(scene: Scene, estimates: np.ndarray) -> float:
    """The mean SI-SDR in dB."""
    return float(np.asarray(metrics.si_sdr(scene.references, estimates)).mean())


def improvement(scene: Scene, estimates: np.ndarray) -> float:
    """The mean SI-SDR gain in dB over the first microphone."""
    unprocessed = scene.mixture[:, [0] * scene.references.shape[1]]
    return score(scene, estimates) - score(scene, unprocessed)


def _read(path: Path) -> np.ndarray:
    from jaxbss.io import audio

    return audio.read(path).samples


def _talkers(
    data: Path | None, count: int, seconds: float, random: np.random.Generator
) -> np.ndarray:
    samples = int(seconds * RATE)
    if data is None:
        return scenes.synthetic_talkers(count, samples, RATE, random)
    paths = random.choice(sorted((data / "speech").glob("*.flac")), count, replace=False)
    dry = np.stack([np.resize(_read(path), samples) for path in paths], axis=1)
    return dry / dry.std(0)
