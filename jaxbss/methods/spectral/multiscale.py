"""The default for room audio."""

import dataclasses
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxbss.dsp.stft import nearest_window
from jaxbss.methods.convolutive import Problem
from jaxbss.methods.spectral.matrix import fit_matrix, prefer_matrix
from jaxbss.methods.spectral.recipes import FastMNMF
from jaxbss.pytree import pytree
from jaxbss.separators.base import Separator
from jaxbss.separators.spectral import BlendedSeparator
from jaxbss.settings import Setting
from jaxbss.solvers.loop import ITERATIONS, TOLERANCE, History, chain, share_of
from jaxbss.solvers.spatial import UPDATES

POSTFILTER = Setting(float, "The most weight that the final mask may have; 0 turns it off.", 0, 1)

_MASK_WINDOW_RATIO, _BLOCK_RATIO, _LEAST_BLOCK = 8, 16, 128
# The second fit starts close, and further iterations only overfit its few frames.
_HASTE = 4


@pytree
class Multiscale(FastMNMF):
    """The default for room audio: full-rank fits at two windows, averaged and masked.

    A FastMNMF2 fit at `window` finds the talkers. Its waveforms start a second fit at twice the
    window and twice the bases, which holds more of the room's echo but has too few frames to find
    the talkers alone. The two err differently, so their mean beats both. Their disagreement
    measures the crosstalk that is left, and sets the weight of a final short-window mask.
    `iterations` limits each fit. If one real matrix is seen to suffice, it replaces both.
    """

    name: ClassVar[str] = "multiscale"

    iterations: int = ITERATIONS.field(200)
    tolerance: float | Array = TOLERANCE.field(1.5e-3)
    postfilter: float | Array = POSTFILTER.field(0.5)

    def fit(self, problem: Problem) -> tuple[Separator, History]:
        assert self.window is not None and self.update is not None, "resolve() comes first"
        first, second = (
            dataclasses.replace(problem, progress=share_of(problem.progress, stage, 2))
            for stage in range(2)
        )
        short, short_history = self.fit_window(first)
        guide = short.components(problem.signals, problem.kept, short.reference)
        longer = dataclasses.replace(
            self, window=2 * self.window, bases=2 * self.bases, tolerance=_HASTE * self.tolerance
        )
        long, long_history = longer.fit_window(dataclasses.replace(second, guide=guide))
        views = (short, long)
        if len(short.gains) == short.channels:
            block = max(self.window // _BLOCK_RATIO, _LEAST_BLOCK)
            matrix, suffices = fit_matrix(
                problem.signals, problem.kept, block, UPDATES[self.update]
            )
            views = (prefer_matrix(short, matrix, suffices), prefer_matrix(long, matrix, suffices))
        separator = BlendedSeparator(
            views=views,
            postfilter=jnp.asarray(self.postfilter, guide.dtype),
            mask_window=nearest_window(self.window / _MASK_WINDOW_RATIO),
            reference=short.reference,
            order=short.order,
            sample_rate=None,
        )
        return separator, chain([short_history, long_history])
