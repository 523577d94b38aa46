"""The files that hold a separator's results: WAV for audio, and CSV for a table."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbss import storage
from jaxbss.bayes.posterior import Posterior, central_interval
from jaxbss.cli.hearing import clearer_channels
from jaxbss.cli.inputs import Input
from jaxbss.cli.outputs import Writer, wav
from jaxbss.errors import InputError
from jaxbss.io import audio
from jaxbss.separation import Separation
from jaxbss.separators.base import Separator, heard_of, remainder_of, sources_of
from jaxbss.separators.instantaneous import InstantaneousSeparator
from jaxbss.separators.tracked import TrackedSeparator
from jaxbss.signals import Recording

RESULTS = (
    r"source_\d+\.wav|(residual|cleaned)\.(wav|csv|npy)|(mixing|activity)\.csv|sources\.(csv|npy)"
)
_NEGLIGIBLE = 1e-6


class Hearing(NamedTuple):
    """The sources that are not taken from the reference channel, and whether any is left over."""

    channels: dict[int, int]
    residual: bool


@dataclasses.dataclass
class Separated:
    """An input and its separator. Give `found`, its sources, if they are at hand."""

    given: Input
    separator: Separator
    recording: Recording
    found: Any = None

    @classmethod
    def of(cls, given: Input, separator: Separator) -> "Separated":
        """Check the input against the separator."""
        return cls(given, separator, separator.record(given.samples, given.padding)[0])

    @classmethod
    def of_fit(cls, given: Input, result: Separation) -> "Separated":
        """From a fit to the input, whose sources are at hand."""
        return cls(given, result.separator, result.recording, result.sources)

    @functools.cached_property
    def sources(self) -> np.ndarray:
        """`(samples, sources)`. Sound is as the reference hears it, never at unit variance."""
        if not self.given.table and isinstance(
            self.separator, InstantaneousSeparator | TrackedSeparator
        ):
            return self._heard(int(self.separator.reference))
        found = sources_of(self.separator, self.recording) if self.found is None else self.found
        return np.asarray(found)[: len(self.given.samples)]

    def writers(self, exclude: list[int]) -> tuple[dict[str, Writer], np.ndarray]:
        """The files by name, and the sources as written."""
        if self.given.table:
            return _csvs(self.frames(exclude)), self.sources
        sounds, rate = self.sounds(exclude, self.hearing()), int(self.given.rate or 0)
        sources = np.hstack(list(sounds.values())[: self.sources.shape[1]])
        return {name: wav(sound, rate) for name, sound in sounds.items()}, sources

    def hearing(self) -> Hearing:
        """What suits this audio."""
        heard = self.given.samples[:, int(self.separator.reference)]
        left = bool(self._residual().var() > _NEGLIGIBLE * heard.var(dtype=float))
        return Hearing(clearer_channels(self.sources, self.separator, self.recording), left)

    def sounds(self, exclude: list[int], hearing: Hearing) -> dict[str, np.ndarray]:
        """The `(samples, channels)` of each audio file, by name."""
        elsewhere = {channel: self._heard(channel) for channel in set(hearing.channels.values())}
        sounds = {
            f"source_{index + 1}.wav": elsewhere.get(hearing.channels.get(index, -1), self.sources)[
                :, [index]
            ]
            for index in range(self.sources.shape[1])
        }
        sounds |= {"residual.wav": self._residual()[:, None]} if hearing.residual else {}
        return sounds | ({"cleaned.wav": self._cleaned(exclude)} if exclude else {})

    def _heard(self, channel: int) -> np.ndarray:
        there = np.full_like(self.separator.reference, channel)
        return np.asarray(heard_of(self.separator, self.recording, there)).T[
            : len(self.given.samples)
        ]

    def _residual(self) -> np.ndarray:
        heard = self.given.samples[:, int(self.separator.reference)].astype(float)
        return heard - heard.mean() - self.sources.sum(1)

    def frames(self, exclude: list[int], with_residual: bool | None = None) -> dict[str, Any]:
        """The table of each file, by name. Left open, there is a residual if it matters."""
        import pandas as pd

        table: Any = self.given.table
        sources = self.sources
        names = [f"source_{number}" for number in range(1, sources.shape[1] + 1)]
        frames = {"sources.csv": pd.DataFrame(sources, columns=names)}
        if isinstance(self.separator, InstantaneousSeparator):
            frames["mixing.csv"] = pd.DataFrame(np.asarray(self.separator.mixing), columns=names)
            frames["mixing.csv"].insert(0, "channel", table.sensors)
        if len(names) < self.separator.channels or not self.separator.linear:
            residual = self._without(np.ones(len(names), bool))
            matters = (residual.var(0) > _NEGLIGIBLE * self.given.samples.var(0)).any()
            if matters if with_residual is None else with_residual:
                frames["residual.csv"] = pd.DataFrame(residual, columns=table.sensors)
        if exclude:
            frames["cleaned.csv"] = table.frame.copy(deep=False)
            frames["cleaned.csv"][table.sensors] = self._cleaned(exclude)
        return frames

    def _without(self, removed: np.ndarray) -> np.ndarray:
        remainder = remainder_of(self.separator, self.recording, removed, False)
        return np.asarray(remainder)[: len(self.given.samples)]

    def _cleaned(self, exclude: list[int]) -> np.ndarray:
        if max(exclude) >= (count := len(self.separator.order)):
            raise InputError(f"--exclude takes sources from 1 to {count}, not {max(exclude) + 1}.")
        removed = self.separator.flags(exclude)
        # Taken from the input itself, which may have more digits than the fit.
        return self.given.samples - (self._without(removed & False) - self._without(removed))


def fit_writers(
    result: Separation, given: Input, exclude: list[int], title: str | None
) -> dict[str, Writer]:
    """All the files of a fit. There is a report if it has a `title`."""
    writers, sources = Separated.of_fit(given, result).writers(exclude)
    return writers | model_writers(result, given, title, sources)


def model_writers(
    result: Separation, given: Input, title: str | None, sources: np.ndarray | None = None
) -> dict[str, Writer]:
    """Those that are not signals. The report shows `sources`, if they are not `result`'s own."""
    writers: dict[str, Writer] = {"separator.npz": lambda p: storage.save(p, result.separator)}
    if result.posterior:
        numbered = [f"channel {index}" for index in range(result.separator.channels)]
        channels = given.table.sensors if given.table else numbered
        writers = _posterior_writers(result.posterior, channels)
    if title is not None:
        from jaxbss.plots import report

        shown = Separated.of_fit(given, result).sources if sources is None else sources
        if given.table is None:
            recording = audio.Audio(given.samples, int(given.rate or 0))
            page = report.of_audio(result, shown, recording, title)
        else:
            page = report.of_table(result, shown, given.table, given.rate, title)
        writers["report.html"] = lambda path: path.write_text(page, "utf-8", errors="replace")
    return writers


def _posterior_writers(posterior: Posterior, channels: Sequence[str]) -> dict[str, Writer]:
    """The mixing at each sample with its 90% interval and, if they switch, the activity."""
    import pandas as pd

    draws = np.asarray(posterior.mixing)
    low, high = central_interval(np, draws, 0.9)
    parts = {"": draws.mean(0), " low": low, " high": high}
    names = [f"source_{number}" for number in range(1, draws.shape[-1] + 1)]
    columns = {
        f"{name} in {channel}{part}": np.float32(values[:, row, column])
        for column, name in enumerate(names)
        for row, channel in enumerate(channels)
        for part, values in parts.items()
    }
    frames = {"mixing.csv": pd.DataFrame(columns)}
    if posterior.activity is not None:
        frames["activity.csv"] = pd.DataFrame(np.asarray(posterior.activity), columns=names)
    return _csvs(frames)


def _csvs(frames: dict[str, Any]) -> dict[str, Writer]:
    from jaxbss.io.frames import write

    return {name: functools.partial(write, frame=frame) for name, frame in frames.items()}


def excluded(lists: list[str]) -> list[int]:
    """The indices of the sources that lists such as `1,3` name, as the output files number them."""
    items = ",".join(lists).split(",") if lists else []
    numbers = [re.fullmatch(r"\s*(?:source_)?([1-9]\d{0,8})\s*", item) for item in items]
    if not all(numbers):
        raise InputError(
            f"--exclude takes numbers of sources from 1, as in 1,3, not {','.join(lists)!r}."
        )
    return [int(number[1]) - 1 for number in numbers if number]
