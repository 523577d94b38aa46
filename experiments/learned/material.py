"""Talkers and rooms, split into those to train on and those to test on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments.suite import NOISE_DB, RATE
from jaxbss import scenes

_TEST_EVERY, _GENERATED = 3, 12
_SPEEDS = (9, 10, 11)  # in tenths


class Material(NamedTuple):
    """Dry talkers `(samples,)`, and for each room the responses `(taps, microphones)`."""

    talkers: list[np.ndarray]
    rooms: list[list[np.ndarray]]

    def draw(self, random: np.random.Generator, seconds: float) -> scenes.Scene:
        """Two talkers at two microphones."""
        room = self.rooms[random.integers(len(self.rooms))]
        microphones = random.choice(room[0].shape[1], 2, replace=False)
        places = [room[i][:, microphones] for i in random.choice(len(room), 2, replace=False)]
        chosen = [self.talkers[i] for i in random.choice(len(self.talkers), 2, replace=False)]
        dry = [np.resize(np.roll(t, random.integers(len(t))), int(seconds * RATE)) for t in chosen]
        filters = scenes.mixing.side_by_side(places).T
        return scenes.convolutive(
            np.transpose(dry), filters, balance=True, noise_db=NOISE_DB, seed=random
        )


def split(data: Path | None, test_room: str) -> tuple[Material, Material]:
    """What to train on and what to test on. Without `data`, both are generated."""
    from scipy.signal import resample_poly

    talkers, rooms = _read(data) if data else _generated(test_room)
    held, test = talkers[::_TEST_EVERY], rooms.pop(test_room)
    del talkers[::_TEST_EVERY]
    varied = [resample_poly(talker, 10, speed) for talker in talkers for speed in _SPEEDS]
    return Material(varied, list(rooms.values())), Material(held, [test])


def _read(data: Path) -> tuple[list[np.ndarray], dict[str, list[np.ndarray]]]:
    from jaxbss.io.audio import read

    talkers = [read(path).samples[:, 0] for path in sorted((data / "speech").glob("*.flac"))]
    return talkers, {
        room.name: [read(path).samples for path in sorted(room.glob("*.wav"))]
        for room in sorted((data / "rir").iterdir())
    }


def _generated(test_room: str) -> tuple[list[np.ndarray], dict[str, list[np.ndarray]]]:
    random, taps = np.random.default_rng(0), np.arange(3000)[:, None]
    rooms = {
        name: [
            0.05 * random.normal(size=(len(taps), 4)) * np.exp(-taps / decay)
            + (taps == random.integers(12, size=4))
            for _ in range(_GENERATED)
        ]
        for name, decay in {"dry": 300, test_room: 450, "live": 600}.items()
    }
    return list(scenes.synthetic_talkers(_GENERATED, 8 * RATE, RATE, random).T), rooms
