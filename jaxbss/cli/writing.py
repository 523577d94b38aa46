"""The files that hold a separator's results: WAV for audio, and CSV for a table."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbss.bayes.posterior import Posterior
from jaxbss.cli.hearing import audible
from jaxbss.cli.inputs import Input
from jaxbss.cli.outputs import Writer, numbered_wavs, wav
from jaxbss.errors import InputError
from jaxbss.separators.base import Separator, heard_of, remainder_of, sources_of
from jaxbss.separators.instantaneous import InstantaneousSeparator
from jaxbss.separators.tracked import TrackedSeparator
from jaxbss.signals import Recording

RESULTS = r"source_\d+\.wav|(residual|cleaned)\.(wav|csv)|(sources|mixing|activity)\.csv"
_NEGLIGIBLE = 1e-6


class Separated(NamedTuple):
    """An input and its separator."""

    given: Input
    separator: Separator
    recording: Recording

    def writers(
        self, exclude: list[int], sources: Any = None
    ) -> tuple[dict[str, Writer], np.ndarray]:
        """The files by name, and the sources as written. Give `sources` if they are at hand."""
        if sources is None:
            sources = sources_of(self.separator, self.recording)
        sources, cleaned = np.asarray(sources)[: len(self.given.samples)], self._cleaned(exclude)
        return (
            self._audio(sources, cleaned)
            if self.given.table is None
            else self._tables(sources, cleaned)
        )

    def _audio(
        self, sources: np.ndarray, cleaned: np.ndarray | None
    ) -> tuple[dict[str, Writer], np.ndarray]:
        separator, rate = self.separator, int(self.given.rate or 0)
        if isinstance(
            separator, InstantaneousSeparator | TrackedSeparator
        ):  # at unit variance they would be too loud
            sources = np.asarray(heard_of(separator, self.recording, separator.reference)).T[
                : len(sources)
            ]
        heard = self.given.samples[:, int(separator.reference)].astype(float)
        residual = heard - heard.mean() - sources.sum(1)
        sources = audible(sources, separator, self.recording)
        writers = numbered_wavs("source", sources, rate)
        if residual.var() > _NEGLIGIBLE * heard.var():
            writers["residual.wav"] = wav(residual, rate)
        if cleaned is not None:
            writers["cleaned.wav"] = wav(cleaned, rate)
        return writers, sources

    def _tables(
        self, sources: np.ndarray, cleaned: np.ndarray | None
    ) -> tuple[dict[str, Writer], np.ndarray]:
        import pandas as pd

        table: Any = self.given.table
        names = [f"source_{number}" for number in range(1, sources.shape[1] + 1)]
        frames = {"sources.csv": pd.DataFrame(sources, columns=names)}
        if isinstance(self.separator, InstantaneousSeparator):
            frames["mixing.csv"] = pd.DataFrame(np.asarray(self.separator.mixing), columns=names)
            frames["mixing.csv"].insert(0, "channel", table.sensors)
        if len(names) < self.separator.channels or not self.separator.linear:
            residual = self._without(np.ones(len(names), bool))
            if (residual.var(0) > _NEGLIGIBLE * self.given.samples.var(0)).any():
                frames["residual.csv"] = pd.DataFrame(residual, columns=table.sensors)
        if cleaned is not None:
            frames["cleaned.csv"] = table.frame.copy(deep=False)
            frames["cleaned.csv"][table.sensors] = cleaned
        return _csvs(frames), sources

    def _without(self, removed: np.ndarray) -> np.ndarray:
        remainder = remainder_of(self.separator, self.recording, removed, False)
        return np.asarray(remainder)[: len(self.given.samples)]

    def _cleaned(self, exclude: list[int]) -> np.ndarray | None:
        if not exclude:
            return None
        if max(exclude) >= (count := len(self.separator.order)):
            raise InputError(f"--exclude takes sources from 1 to {count}, not {max(exclude) + 1}.")
        removed = self.separator.flags(exclude)
        # Taken from the input itself, which may have more digits than the fit.
        return self.given.samples - (self._without(removed & False) - self._without(removed))


def posterior_writers(posterior: Posterior, channels: Sequence[str]) -> dict[str, Writer]:
    """The mixing at each sample with its 90% interval and, if they switch, the activity."""
    import pandas as pd

    draws = np.asarray(posterior.mixing)
    parts = dict(
        zip(
            ("", " low", " high"),
            (draws.mean(0), *np.quantile(draws, [0.05, 0.95], 0)),
            strict=True,
        )
    )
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
    from jaxbss.io import tables

    return {name: functools.partial(tables.write, frame=frame) for name, frame in frames.items()}


def excluded(lists: list[str]) -> list[int]:
    """The indices of the sources that lists such as `1,3` name, as the output files number them."""
    items = ",".join(lists).split(",") if lists else []
    numbers = [re.fullmatch(r"\s*(?:source_)?([1-9]\d{0,8})\s*", item) for item in items]
    if not all(numbers):
        raise InputError(
            f"--exclude takes numbers of sources from 1, as in 1,3, not {','.join(lists)!r}."
        )
    return [int(number[1]) - 1 for number in numbers if number]
