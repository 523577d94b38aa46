"""`separate` and `apply` on files too long to hold, which are read and written in blocks."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxbss.checks import check_layout, number_of_talkers
from jaxbss.cli import inputs
from jaxbss.cli.fitting import Fitting, fit
from jaxbss.cli.inputs import Files, Input
from jaxbss.cli.outputs import Destination, Writer
from jaxbss.cli.progress import progress_bar
from jaxbss.cli.writing import Hearing, Separated, model_writers
from jaxbss.dsp.reverberation import dereverberate
from jaxbss.io import audio
from jaxbss.long.blocks import block_length, rendered
from jaxbss.long.tracking import LONG_SECONDS, Part, Tracker
from jaxbss.methods.base import Method
from jaxbss.methods.bayesian.recipes import DriftingMethod
from jaxbss.methods.spectral.base import SpectralMethod
from jaxbss.methods.streaming import Streaming
from jaxbss.separation import Separation
from jaxbss.separators.base import Separator
from jaxbss.solvers.loop import Progress

MOST_HELD = 2**25  # values
_SURVEY_SHARE = 0.15
_TABLE_EXCERPT, _TABLE_BLOCK, _STRETCHES = 2**23, 2**21, 64


def fits_excerpts(method: Method, shape: tuple[int, int], rate: float | None) -> bool:
    """Whether a file of that shape is fitted in excerpts. A method that tracks needs all of it."""
    if isinstance(method, DriftingMethod | Streaming):
        return False
    follows_talkers = isinstance(method, SpectralMethod) and rate is not None
    return shape[0] * shape[1] > MOST_HELD or (
        follows_talkers and shape[0] > LONG_SECONDS * (rate or 0)
    )


class Sound(NamedTuple):
    """Long audio files, and where their results go."""

    files: Files
    x: audio.Files
    destination: Destination
    exclude: list[int]

    @property
    def rate(self) -> int:
        """Samples per second."""
        return int(self.files.sample_rate or self.x.rate)

    def prepared(self, samples: np.ndarray) -> np.ndarray:
        """A block or an excerpt, as it is separated."""
        return np.asarray(dereverberate(samples, self.rate)) if self.files.dry else samples

    def separate(self, fitting: Fitting, method: Method, title: str | None) -> None:
        """Fit each part in which nobody moves, and write the sources."""
        samples, channels = self.x.shape
        check_layout(samples, channels)
        method.check_channels(channels)
        masked = inputs.spans(fitting.mask, samples, self.rate)
        last: Any = None

        def fit_excerpt(excerpt: np.ndarray, count: int | None) -> Separation:
            asked = fitting if count is None else fitting._replace(sources=str(count))
            return fit(Input(excerpt, self.rate, None), asked, None, quiet=True)

        def spans(parts: Iterator[Part]) -> Iterator[tuple[int, int, Separator, Any]]:
            nonlocal last
            for last in parts:
                yield last.start, last.stop, last.result.separator, last.excerpt

        def describe_last() -> dict[str, Writer]:
            given = Input(last.excerpt, self.rate, None)
            return model_writers(last.result, given, title and f"An excerpt of {title}")

        with progress_bar("Separating", measured=True) as progress:
            report = progress or (lambda _: None)
            tracker = Tracker.of(
                self.x, self.rate, masked, lambda done: report(_SURVEY_SHARE * done)
            )
            cuts, count = [0, samples], None
            if isinstance(method, SpectralMethod):
                cuts, count = tracker.plan(number_of_talkers(fitting.count))
            self._write(
                spans(tracker.parts(fit_excerpt, cuts, count, self.prepared)),
                lambda done: report(_SURVEY_SHARE + (1 - _SURVEY_SHARE) * done),
                ["separator.npz", *["report.html"] * (title is not None)],
                describe_last,
            )

    def apply(self, separator: Separator) -> None:
        """Write what a saved separator gives."""
        samples, channels = self.x.shape
        separator.check_shape(samples, channels)
        size = block_length(channels, self.rate) // 8
        starts = np.linspace(0, samples - size, 8).astype(int)
        excerpt = self.prepared(np.concatenate([self.x[start : start + size] for start in starts]))
        with progress_bar("Separating", measured=True) as progress:
            self._write([(0, samples, separator, excerpt)], progress, [], dict)

    def dereverberate(self, name: str) -> None:
        """Write every channel without its late echo."""
        render = [(0, self.x.shape[0], self.prepared)]
        with progress_bar("Dereverberating", measured=True) as progress:
            self._pour(render, {name: self.x.shape[1]}, progress, [], dict)

    def _write(self, parts: Iterable[Any], *rest: Any) -> None:
        """The first excerpt settles which files there are, and where each source is heard."""
        parts = iter(parts)
        first = next(parts)
        separated = Separated.of(Input(first[3], self.rate, None), first[2])
        hearing = separated.hearing()
        sounds = separated.sounds(self.exclude, hearing)
        widths = {name: sound.shape[1] for name, sound in sounds.items()}
        del separated, sounds
        spans = (
            (start, stop, functools.partial(self._render, separator, hearing))
            for start, stop, separator, _ in itertools.chain([first], parts)
        )
        self._pour(spans, widths, *rest)

    def _render(self, separator: Separator, hearing: Hearing, block: np.ndarray) -> np.ndarray:
        given = Input(self.prepared(block), self.rate, None)
        sounds = Separated.of(given, separator).sounds(self.exclude, hearing)
        return np.hstack(list(sounds.values()), dtype=np.float32)

    def _pour(
        self,
        spans: Iterable[Any],
        widths: dict[str, int],
        progress: Progress | None,
        others: list[str],
        writers: Callable[[], dict[str, Writer]],
    ) -> None:
        samples, done, edges = self.x.shape[0], 0, np.cumsum(list(widths.values()))[:-1]
        with (
            self.destination.drafting([*widths, *others]) as drafts,
            contextlib.ExitStack() as stack,
        ):
            appends = [
                stack.enter_context(audio.writing(drafts[name], self.rate, samples, width))
                for name, width in widths.items()
            ]
            for block in rendered(self.x, self.rate, spans):
                for append, part in zip(appends, np.split(block, edges, 1), strict=True):
                    append(part)
                if progress:
                    progress((done := done + len(block)) / samples)
            last = writers()
            for name in others:
                last[name](drafts[name])


class Rows(NamedTuple):
    """A large `.npy` table, and where its results go."""

    files: Files
    x: Any  # tables.Mapped
    destination: Destination
    exclude: list[int]

    def separate(self, fitting: Fitting, method: Method, title: str | None) -> None:
        """Fit to stretches from all over the table, and write the sources of all of it."""
        rate = self.files.sample_rate
        given, rows = self._excerpt(())
        # Masking each join keeps a filter from running across it.
        mask = np.diff(rows, prepend=-1) != 1
        for span in inputs.spans(fitting.mask, self.x.shape[0], rate):
            mask |= (rows >= span.start) & (rows < span.stop)
        result = fit(given, fitting, mask)
        others = model_writers(result, given, title and f"An excerpt of {title}")
        self._write(result.separator, given, others)

    def apply(self, separator: Separator) -> None:
        """Write what a saved separator gives."""
        self._write(separator, self._excerpt(getattr(separator, "names", ()))[0], {})

    def _excerpt(self, fitted: Any) -> tuple[Input, np.ndarray]:
        samples, columns = self.x.shape
        size = max(_TABLE_EXCERPT // columns, 30 * columns**2 // 8) // _STRETCHES
        starts = np.unique(np.linspace(0, max(samples - size, 0), _STRETCHES).astype(int))
        rows = np.unique(np.minimum(starts[:, None] + np.arange(size), samples - 1))
        table = self.x.table(rows, self.files.columns, fitted)
        return inputs.of_table(self.files, table), rows

    def _write(self, separator: Separator, excerpt: Input, others: dict[str, Writer]) -> None:
        from jaxbss.io import tables

        frames = Separated.of(excerpt, separator).frames(self.exclude)
        fixed = {"mixing.csv": frames.pop("mixing.csv")} if "mixing.csv" in frames else {}
        (samples, columns), suffix = self.x.shape, self.x.suffix_for_results
        names = {name: name.removesuffix(".csv") + suffix for name in frames}
        size = 2 ** int(np.log2(_TABLE_BLOCK / columns))
        with (
            progress_bar("Separating", measured=True) as progress,
            self.destination.drafting([*names.values(), *fixed, *others]) as drafts,
        ):
            for start in range(0, samples, size):
                table = self.x.like(excerpt.table, slice(start, start + size))
                block = Separated.of(Input(table.samples, excerpt.rate, table), separator)
                found = block.frames(self.exclude, "residual.csv" in names)
                for name, stored in names.items():
                    tables.append(drafts[stored], found[name], samples)
                if progress:
                    progress(start / samples)
            for name, frame in fixed.items():
                tables.write(drafts[name], frame)
            for name, write in others.items():
                write(drafts[name])
