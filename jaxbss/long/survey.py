"""One pass over a recording that notes, every two seconds, where its sound comes from.

A segment's signature is its spatial covariance in some bins. While the talkers keep their places,
signatures are sums of one fixed matrix for each, and so lie in a subspace of that many dimensions.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxbss.dsp.stft import nearest_window
from jaxbss.solvers.loop import Progress

_SEGMENT_SECONDS, _WINDOW_SECONDS = 2, 0.256
_BAND_HZ, _BINS, _MOST_CHANNELS = (300, 4000), 64, 5
_PAUSE = 3e-3  # of the power of the loud segments
# In segments: how far a move is judged on each side, and the least that it takes there.
_SIDE, _LEAST_SIDE = 12, 3
# The mean misfit that each segment gains when the sides of a move are modelled as one: for
# two channels, for three, and for more.
_MOVE = {4: 0.012, 9: 0.018, 16: 0.028}
_PIECE = 4  # segments that are fitted in one stretch


class Survey(NamedTuple):
    """The segments that are not pauses.

    Attributes:
        segment: The samples in each.
        starts: `(segments,)`, in samples.
        signatures: `(segments, bins, channels²)`, whitened. Their norm is 1, or less if faint.
    """

    segment: int
    starts: np.ndarray
    signatures: np.ndarray

    def between(self, start: int, stop: int) -> "Survey":
        """Those segments that start in that span of samples."""
        inside = slice(*np.searchsorted(self.starts, [start, stop]))
        return Survey(self.segment, self.starts[inside], self.signatures[inside])

    def moves(self, talkers: int) -> Iterator[int]:
        """The samples where that many fixed talkers fit both sides apart but not together.

        The plainest come first.
        """
        gains = np.zeros(len(self.starts))
        for index in range(_LEAST_SIDE, len(gains) - _LEAST_SIDE + 1):
            sides = self.signatures[max(index - _SIDE, 0) : index], self.signatures[index:][:_SIDE]
            apart = sum(_misfit(side, talkers) for side in sides)
            gains[index] = (_misfit(np.concatenate(sides), talkers) - apart) / (2 * _SIDE)
        while gains.max(initial=0) > _MOVE[min(self.signatures.shape[2], 16)]:
            index = int(gains.argmax())
            yield int(self.starts[index])
            gains[max(index - _SIDE + 1, 0) : index + _SIDE] = 0

    def varied(self, count: int) -> list[slice]:
        """Stretches with about `count` segments in all, chosen so that every talker is in some."""
        firsts = range(0, len(self.starts), _PIECE)
        unit = np.eye(self.signatures.shape[2], dtype=np.float32)
        moments = np.array([_moments(self.signatures[i : i + _PIECE, ::4]) for i in firsts])
        total, chosen = 0.1 * unit, list[int]()
        for _ in range(min(count // _PIECE, len(firsts))):
            volumes = np.linalg.slogdet(total + moments)[1].sum(1)
            volumes[chosen] = -np.inf
            chosen.append(int(volumes.argmax()))
            total = total + moments[chosen[-1]]
        starts = np.concatenate([self.starts[firsts[i] :][:_PIECE] for i in sorted(chosen)])
        runs = np.split(starts, np.flatnonzero(np.diff(starts) > self.segment) + 1)
        return [slice(int(run[0]), int(run[-1]) + self.segment) for run in runs]


def survey(x: Any, rate: float, progress: Progress | None) -> Survey:
    """Survey `x`, which gives `(samples, channels)` when it is sliced."""
    from scipy.fft import rfft

    (samples, channels), size = x.shape, round(_SEGMENT_SECONDS * rate)
    window = nearest_window(_WINDOW_SECONDS * rate)
    edges = np.minimum(np.array(_BAND_HZ) / rate, [0.04, 0.45]) * window
    bins = np.linspace(edges[0], edges[1], _BINS).astype(int)
    picked = np.unique(np.linspace(0, channels - 1, _MOST_CHANNELS).round().astype(int))
    starts, taper = np.arange(0, samples - size + 1, size), np.hanning(window).astype(np.float32)
    covariances = np.empty((len(starts), _BINS, len(picked), len(picked)), complex)
    for index, start in enumerate(starts):
        part = np.ascontiguousarray(x[start : start + size].T[picked], float)
        frames = np.lib.stride_tricks.sliding_window_view(part, window, 1)[:, :: window // 2]
        spectra = rfft(frames * taper)[..., bins].transpose(2, 0, 1)
        covariances[index] = spectra @ spectra.conj().mT
        if progress:
            progress(start / samples)
    deviations = np.sqrt(np.einsum("sfii->i", covariances).real) + 1e-150
    covariances /= np.outer(deviations, deviations)
    powers = np.einsum("sfii->sf", covariances).real
    loudness = powers.sum(1)
    active = loudness > _PAUSE * np.quantile(loudness[loudness >= loudness.mean() / 100], 0.9)
    if not active.any():
        return Survey(size, starts[:0], np.zeros((0, _BINS, len(picked) ** 2), np.float32))
    return Survey(size, starts[active], _signatures(covariances[active], powers[active]))


def _signatures(covariances: np.ndarray, powers: np.ndarray) -> np.ndarray:
    covariances /= (powers + 0.03 * np.median(powers, 0) + 1e-30)[..., None, None]
    mean, unit = covariances.mean(0), np.eye(covariances.shape[-1])
    whitener = np.linalg.inv(np.linalg.cholesky(mean + 0.02 * unit))
    white = whitener @ covariances @ whitener.conj().mT
    packed = (white.real + white.imag).reshape(*powers.shape, -1)
    return (packed / (np.linalg.norm(packed, axis=2, keepdims=True) + 0.1)).astype(np.float32)


def _moments(signatures: np.ndarray) -> np.ndarray:
    by_bin = signatures.swapaxes(0, 1)
    return by_bin.mT @ by_bin


def _misfit(signatures: np.ndarray, talkers: int) -> float:
    """Their squared distances from the best subspace of that size, as a mean over bins."""
    return float(np.linalg.eigvalsh(_moments(signatures))[:, :-talkers].sum(1).mean())
