"""`separate` and `apply` on audio files too long to hold, which are read and written in blocks."""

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
from jaxbss.long.tracking import Part, Tracker
from jaxbss.methods.base import Method
from jaxbss.methods.spectral.base import SpectralMethod
from jaxbss.separation import Separation
from jaxbss.separators.base import Separator
from jaxbss.solvers.loop import Progress

_SURVEY_SHARE = 0.15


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
