"""Cut a recording where talkers move, and fit each part to an excerpt of it, in one order."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxbss.dsp.talkers import count_talkers
from jaxbss.errors import InputError
from jaxbss.long.blocks import Render
from jaxbss.long.survey import Survey, survey
from jaxbss.separation import Separation
from jaxbss.separators.base import Separator
from jaxbss.signals import working_type
from jaxbss.solvers.loop import Progress

LONG_SECONDS = 36
# An excerpt's segments; its values, which set the memory of a fit; and its segments at least.
_SEGMENTS, _MOST_VALUES, _LEAST_SEGMENTS = 16, 6_500_000, 4
_FADE_SECONDS = 0.05
_GLANCES, _GLANCE_SEGMENTS = 5, 8
_VOICE_WEIGHT, _VOICE_BINS = 0.05, 1024

# From an excerpt, and the number of sources if that is settled.
Fit = Callable[[np.ndarray, int | None], Separation]


class Part(NamedTuple):
    """A span of samples in which nobody moves, and its fit, whose sources keep their order."""

    start: int
    stop: int
    excerpt: np.ndarray
    result: Separation


@dataclasses.dataclass
class Tracker:
    """The plan for a recording `x`, which gives `(samples, channels)` when it is sliced."""

    x: Any
    rate: float
    surveyed: Survey

    @classmethod
    def of(cls, x: Any, rate: float, masked: list[slice], progress: Progress | None) -> "Tracker":
        """Survey `x`. Fits will leave out the segments that touch the `masked` spans."""
        segment, starts, signatures = survey(x, rate, progress)
        kept = np.ones(len(starts), bool)
        for span in masked:
            kept &= (starts + segment <= span.start) | (starts >= span.stop)
        if len(kept) and not kept.any():
            raise InputError("There is nothing to separate: the mask leaves no 2 s of sound.")
        return cls(x, rate, Survey(segment, starts[kept], signatures[kept]))

    def excerpt(self, start: int, stop: int, segments: int = _SEGMENTS) -> np.ndarray:
        """What stands for that span, `(samples, channels)`."""
        inside = self.surveyed.between(start, stop)
        if not len(inside.starts):
            return np.asarray(self.x[start : start + inside.segment]) * 0
        most = max(_MOST_VALUES // (inside.segment * self.x.shape[1]), _LEAST_SEGMENTS)
        pieces = [np.array(self.x[span], float) for span in inside.varied(min(segments, most))]
        ramp = np.linspace(0, 1, round(_FADE_SECONDS * self.rate))[:, None]
        for piece in pieces:  # so that the joins make no clicks
            piece -= piece.mean(0)
            piece[: len(ramp)] *= ramp
            piece[-len(ramp) :] *= ramp[::-1]
        return np.concatenate(pieces, dtype=working_type())

    def plan(self, sources: int | None) -> tuple[list[int], int | None]:
        """The samples where parts start and stop, and the number of sources.

        If `sources` is left out, it is counted if there are over two channels, or else stays open.
        """
        samples, channels = self.x.shape
        counts = sources is None and channels > 2
        at_once = sources or (self._most_at_once() if counts else channels)
        cuts = [0, samples]
        for move in self.surveyed.moves(max(at_once, 2)):
            start, stop = max(c for c in cuts if c <= move), min(c for c in cuts if c > move)
            # With spare microphones, a talker who joins or comes back is one more, and no move.
            if at_once >= channels or self._is_move(start, move, stop):
                cuts = sorted([*cuts, move])
        if counts:
            sources = max(self._count(*span) for span in itertools.pairwise(cuts))
        return cuts, sources

    def parts(
        self, fit: Fit, cuts: list[int], sources: int | None, prepare: Render = np.asarray
    ) -> Iterator[Part]:
        """Each part, fitted only when it is reached, to what `prepare` makes of its excerpt."""
        last = None
        for start, stop in itertools.pairwise(cuts):
            excerpt = prepare(self.excerpt(start, stop))
            result = fit(excerpt, sources)
            if last is not None:
                result = _following(last, result, excerpt)
            sources, last = result.sources.shape[1], (result.separator, _voices(result.sources))
            yield Part(start, stop, excerpt, result)

    def _count(self, start: int, stop: int, segments: int = _SEGMENTS) -> int:
        signals = self.excerpt(start, stop, segments).T
        live = signals.std(1) > 0
        if live.sum() < 2:
            return 1
        signals = signals[live] / signals[live].std(1, keepdims=True)
        return count_talkers(signals.astype(np.float32), signals.shape[1], self.rate)

    def _most_at_once(self) -> int:
        starts = self.surveyed.starts
        if len(starts) <= _GLANCE_SEGMENTS:
            return self._count(0, self.x.shape[0])
        firsts = np.linspace(0, len(starts) - _GLANCE_SEGMENTS - 1, _GLANCES).astype(int)
        counts = sorted(self._count(starts[i], starts[i + _GLANCE_SEGMENTS]) for i in firsts)
        return counts[-2]  # one glance may span a move

    def _is_move(self, start: int, move: int, stop: int) -> bool:
        """Whether a place is heard only before, and another only after."""
        return self._count(start, stop) > max(self._count(start, move), self._count(move, stop))


def _voices(sources: Any) -> np.ndarray:
    """Each source's long-term spectrum, less their mean, at unit length."""
    frames = np.asarray(sources)[: len(sources) // _VOICE_BINS * _VOICE_BINS]
    frames = frames.reshape(-1, _VOICE_BINS, frames.shape[1]) * np.hanning(_VOICE_BINS)[:, None]
    spectra = np.sqrt((np.abs(np.fft.rfft(frames, axis=1)) ** 2).sum(0))
    spectra /= np.linalg.norm(spectra, axis=0) + 1e-150
    spectra -= spectra.mean(1, keepdims=True)
    return spectra / (np.linalg.norm(spectra, axis=0) + 1e-9)


def _following(last: tuple[Separator, np.ndarray], result: Separation, x: np.ndarray) -> Separation:
    """`result`, with each source where the last separator puts most of it, or its voice was."""
    from scipy.optimize import linear_sum_assignment

    old, new = (np.asarray(each, float) for each in (last[0](x), result.sources))
    shares = (old.T @ new) ** 2 / (np.outer((old**2).sum(0), (new**2).sum(0)) + 1e-300)
    order = linear_sum_assignment(shares + _VOICE_WEIGHT * last[1].T @ _voices(new), True)[1]
    separator = result.separator.reordered(order)
    return dataclasses.replace(result, separator=separator, sources=result.sources[:, order])
