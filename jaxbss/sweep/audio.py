"""Kinds of scene in which talkers are mixed: panned, filtered, or in a room."""

import abc
import functools
from pathlib import Path

import numpy as np
from numpy.random import Generator
from pydantic import Field

from jaxbss import scenes
from jaxbss.errors import InputError
from jaxbss.scenes.mixing import side_by_side
from jaxbss.scenes.rooms import T60_SECONDS, simulated_filters
from jaxbss.sweep.kinds import Case, Location, SceneKind, check_values, files_in

_AUDIO = (".wav", ".flac", ".ogg", ".mp3", ".aiff", ".aif")
_TURN_SECONDS, _OVERLAP_SECONDS, _FADE_SECONDS = (1.0, 2.5), 0.3, 0.02
_NOISE_PLACES = 3


class Talkers(SceneKind):
    """What the audio kinds share. Talkers, places and noise each have their own random stream."""

    sources: int = Field(2, ge=2, le=32)
    microphones: int = Field(2, ge=2, le=32)
    seconds: float = Field(8, gt=0)
    sample_rate: int = Field(16_000, ge=4000, le=192_000)
    talkers: Location | None = None
    held_out: bool | None = None
    music: Location | None = None
    spread_db: float = Field(0, ge=0, le=100)
    turns: bool = False
    noise_db: float | None = Field(-40, le=100)
    noise: Location | None = None

    @abc.abstractmethod
    def filters(self, count: int, random: Generator) -> np.ndarray:
        """`(microphones, count, taps)`, from as many places."""

    def draw(self, seed: int) -> Case:
        noises = _NOISE_PLACES * (self.noise is not None and self.noise_db is not None)
        check_values(self.seconds * self.sample_rate, (self.sources + noises) * self.microphones)
        voices, places, sounds = (np.random.default_rng([seed, stream]) for stream in range(3))
        dry = self.clips(self.talkers, self.sources, voices)
        if self.music:
            dry[:, -1:] = self.clips(self.music, 1, voices)
        if self.turns:
            dry *= self._turns(len(dry), voices)
        filters = self.filters(self.sources, places)
        scene = scenes.convolutive(dry, filters, balance=True)
        gains = 10 ** (-np.linspace(0, self.spread_db, self.sources) / 20)
        mixture = (gains @ scene.images.T).T
        if self.noise_db is not None:
            noise = self._noise(noises, sounds) if noises else sounds.normal(size=mixture.shape)
            mixture += noise * (mixture.std() / noise.std() * 10 ** (self.noise_db / 20))
        mixing = scene.filters[..., 0] * gains if filters.shape[-1] == 1 else None
        return Case(mixture, scene.references * gains, self.sample_rate, mixing, scene)

    def clips(self, place: Path | None, count: int, random: Generator) -> np.ndarray:
        """Dry signals `(samples, count)` from the files in `place`, or synthetic talkers."""
        samples = round(self.seconds * self.sample_rate)
        if place is None:
            return scenes.synthetic_talkers(count, samples, self.sample_rate, random)
        paths = _audio_in(place)
        if place == self.talkers and self.held_out is not None:
            paths = paths[self.held_out :: 2]
        if len(paths) < count:
            raise InputError(f"{place} has {len(paths)} audio files, and the scene takes {count}.")
        clips = [
            _read(paths[i], self.sample_rate)[:, 0] for i in random.permutation(len(paths))[:count]
        ]
        return np.transpose([_stretch(clip, samples, random) for clip in clips])

    def _turns(self, samples: int, random: Generator) -> np.ndarray:
        """Gains `(samples, sources)` by which the talkers speak in turn, overlapping a little."""
        lengths = random.uniform(*_TURN_SECONDS, int(self.seconds) + self.sources)
        lengths *= min(self.seconds / lengths[: self.sources].sum(), 1)
        times, gains = np.arange(samples) / self.sample_rate, np.zeros((samples, self.sources))
        for turn, (end, length) in enumerate(zip(lengths.cumsum(), lengths, strict=True)):
            inside = np.minimum(times - end + length, end + _OVERLAP_SECONDS - times)
            gains[:, turn % self.sources] += np.clip(inside / _FADE_SECONDS, 0, 1)
        return gains

    def _noise(self, count: int, random: Generator) -> np.ndarray:
        played = np.hstack([self.clips(self.noise, 1, random) for _ in range(count)])
        return scenes.convolutive(played, self.filters(count, random), balance=True).mixture


class Panned(Talkers):
    """Stereo, with each talker panned at random within an own sector."""

    microphones: int = Field(2, ge=2, le=2)

    def filters(self, count: int, random: Generator) -> np.ndarray:
        sectors = np.arange(count) + random.uniform(0.22, 0.78, count)
        return scenes.panning(90 * sectors / count)[..., None]


class Filters(Talkers):
    """Short random filters that decay, with a direct path from each talker to one microphone."""

    taps: int = Field(16, ge=1, le=2**16)

    def filters(self, count: int, random: Generator) -> np.ndarray:
        decay = np.exp(-3 * np.arange(self.taps) / self.taps)
        filters = random.normal(size=(self.microphones, count, self.taps)) * decay
        filters *= 0.7 / np.linalg.norm(decay)
        filters[np.arange(count) % self.microphones, np.arange(count), 0] = 1
        return filters


class Simulated(Talkers):
    """A room that pyroomacoustics simulates."""

    t60: float = Field(0.3, ge=T60_SECONDS[0], le=T60_SECONDS[1])
    spacing: float = Field(0.1, gt=0)

    def filters(self, count: int, random: Generator) -> np.ndarray:
        return simulated_filters(
            count, self.sample_rate, self.t60, self.microphones, self.spacing, random
        )


class Measured(Talkers):
    """Measured rooms: a folder for each, with a file of impulse responses for each place."""

    responses: Location

    def filters(self, count: int, random: Generator) -> np.ndarray:
        rooms: dict[Path, list[Path]] = {}
        for path in _audio_in(self.responses):
            rooms.setdefault(path.parent, []).append(path)
        large = [
            paths
            for paths in rooms.values()
            if len(paths) >= count
            and _read(paths[0], self.sample_rate).shape[1] >= self.microphones
        ]
        if not large:
            raise InputError(
                f"No room in {self.responses} has {count} places and "
                f"{self.microphones} microphones."
            )
        room = large[random.integers(len(large))]
        responses = [
            _read(room[i], self.sample_rate) for i in random.permutation(len(room))[:count]
        ]
        chosen = np.linspace(0, responses[0].shape[1] - 1, self.microphones).round().astype(int)
        return side_by_side([response[:, chosen] for response in responses]).T


def _audio_in(place: Path) -> list[Path]:
    return [path for path in files_in(place) if path.suffix.lower() in _AUDIO]


def _read(path: Path, rate: int) -> np.ndarray:
    return _resampled(path, rate, path.stat().st_ctime_ns)


@functools.lru_cache(maxsize=32)
def _resampled(path: Path, rate: int, changed: int) -> np.ndarray:
    from scipy.signal import resample_poly

    from jaxbss.io import audio  # soundfile is needed for files alone

    file = audio.read(path)
    return resample_poly(file.samples.astype(float), rate, file.rate)


def _stretch(clip: np.ndarray, samples: int, random: Generator) -> np.ndarray:
    """A random part of `clip`. A short one is repeated, from a new place each time."""
    if len(clip) >= samples:
        return clip[random.integers(len(clip) - samples + 1) :][:samples]
    starts = random.integers(len(clip), size=samples // len(clip) + 1)
    return np.concatenate([np.roll(clip, -start) for start in starts])[:samples]
