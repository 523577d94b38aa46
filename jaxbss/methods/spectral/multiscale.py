"""The default for room audio."""

import dataclasses
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.dsp.sensors import blocks_of
from jaxbss.dsp.stft import nearest_window
from jaxbss.errors import InputError
from jaxbss.methods.base import Shape
from jaxbss.methods.convolutive import ASSUMED_RATE, Problem
from jaxbss.methods.spectral.base import usual_window
from jaxbss.methods.spectral.clustering import fit_clusters, regroup
from jaxbss.methods.spectral.matrix import fit_matrix, prefer_matrix
from jaxbss.methods.spectral.recipes import ILRMA, AuxIVA, FastMNMF
from jaxbss.pytree import pytree
from jaxbss.separators.base import Separator
from jaxbss.separators.blended import BlendedSeparator, View
from jaxbss.settings import Setting
from jaxbss.solvers.loop import ITERATIONS, TOLERANCE, History, chain, share_of
from jaxbss.solvers.spatial import UPDATES

POSTFILTER = Setting(float, "The most weight that the final mask may have; 0 turns it off.", 0, 1)
LINEAR = Setting(bool, "Give fixed linear filters, as for speech recognition.")

_CLUSTER_SECONDS = 0.256
_MASK_RATIO, _SHORT_RATIO, _BLOCK_RATIO, _LEAST_BLOCK = 8, 8, 16, 128
_MOST_GROWTH, _LONG_RATIO = 2, 2
_FIRST_ITERATIONS, _CROWDED_ROUNDS = 20, 4
# Each further fit starts close, and more iterations only overfit its frames.
_HASTE = 2
# How far, in dB, the short window's sources may be from the middle one's: where the short window
# counts alone and where not at all, and where the long one starts to count and counts fully.
_DRY, _ECHOIC, _LONG_WEIGHT = (-26.0, -20.0), (-12.0, -8.0), 0.8
# By how many dB the short window's pauses must be deeper for it to count, and to count alone.
_CLEANER, _LEAST_SHARE, _LONGEST_BLOCK = (0.8, 1.6), 1e-3, 512
_TRUST = 4.0
# A line fitted to SI-SDR against the outputs' correlation, both in dB, and its floor.
_QUALITY_LINE, _CHANCE = (-3.6, -1.6), 3e-3

Fitted = tuple[tuple[View, ...], Array | None, History]


@pytree
class Multiscale(FastMNMF):
    """The default for room audio: full-rank fits at the windows that suit the room, and a mask.

    Clusters of directions find the talkers, and give them one order in every band. They start a
    FastMNMF2 fit at `window`, which starts one at an eighth of it. How far those two differ tells
    how reverberant the room is, and so whether the short fit counts, or a third at twice `window`.
    The fits' spread sets the weight of a final mask. `iterations` limits each fit.
    """

    name: ClassVar[str] = "multiscale"

    iterations: int = ITERATIONS.field(200)
    tolerance: float | Array = TOLERANCE.field(3e-3)
    postfilter: float | Array = POSTFILTER.field(0.7)
    linear: bool = LINEAR.field(False)
    cluster_window: int = dataclasses.field(default=0, repr=False, metadata={"static": True})

    def resolve(self, shape: Shape) -> Self:
        if self.linear and shape.sources > shape.channels:
            raise InputError(
                f"Linear filters cannot separate {shape.sources} sources from {shape.channels} "
                "channels. Leave linear out."
            )
        window = self.window or usual_window(shape, _MOST_GROWTH)
        usual = nearest_window(_CLUSTER_SECONDS * (shape.sample_rate or ASSUMED_RATE))
        chosen = dataclasses.replace(self, window=window, cluster_window=min(usual, window))
        return FastMNMF.resolve(chosen, shape)

    def fit(self, problem: Problem) -> tuple[Separator, History]:
        assert self.window is not None, "resolve() comes first"
        # Asked for one source, it still has to model what that source is separated from.
        problem = dataclasses.replace(problem, sources=max(problem.sources, 2))
        crowded = problem.sources > len(problem.signals)
        if problem.guide is None or len(problem.guide) < problem.sources:
            problem = dataclasses.replace(problem, guide=self._find_talkers(problem, crowded))
        views, weights, history = (self._cluster_views if crowded else self._room_views)(problem)
        # Where the short window counts, so little crosstalk is left that a mask only distorts.
        postfilter = self.postfilter * (True if weights is None else weights[1] == 0)
        separator = BlendedSeparator(
            views=views,
            weights=weights,
            trust=_TRUST,
            postfilter=jnp.asarray(postfilter, problem.signals.dtype),
            mask_window=None if self.linear else self._shorter(_MASK_RATIO),
            reference=views[0].reference,
            order=views[0].order,
            sample_rate=None,
        )
        return separator, history

    def quality(self, components: Array) -> Array | None:
        """A Wiener filter shares out what it is unsure of, which correlates its outputs."""
        if self.linear:
            return None
        components = jax.lax.stop_gradient(components)
        shared = (components * (components.sum(0) - components)).sum(1)
        decibels = 10 * jnp.log10(jnp.abs(shared) / ((components**2).sum(1) + 1e-20) + _CHANCE)
        return _QUALITY_LINE[0] + _QUALITY_LINE[1] * decibels.mean()

    def _shorter(self, ratio: int) -> int:
        return nearest_window((self.window or 0) / ratio)

    def _find_talkers(self, problem: Problem, crowded: bool) -> Array:
        """Rough sources. A linear fit helps the clusters, where there are enough channels."""
        quiet, window = dataclasses.replace(problem, guide=None, progress=None), self.cluster_window
        if crowded:
            return regroup(quiet, window, problem.sources, _CROWDED_ROUNDS)
        # Spare channels give the clusters too much freedom, so a spread-out few are used.
        chosen = np.linspace(0, len(problem.signals) - 1, problem.sources).round().astype(int)
        quiet = dataclasses.replace(quiet, signals=problem.signals[chosen])
        steps = min(self.iterations, _FIRST_ITERATIONS)
        update = "exact" if problem.sources == 2 else self.update
        first = AuxIVA(model="gauss", window=window, update=update, iterations=steps, tolerance=0)
        guide = _sources(first.fit_window(quiet)[0], quiet)
        return regroup(dataclasses.replace(quiet, guide=guide), window, problem.sources, 1)

    def _cluster_views(self, problem: Problem) -> Fitted:
        """With more sources than channels, no matrix separates them, and the clusters are kept."""
        limits = {"iterations": self.iterations, "tolerance": self.tolerance}
        fits = [
            fit_clusters(
                problem,
                self._shorter(ratio),
                progress=share_of(problem.progress, stage, 2),
                **limits,
            )
            for stage, ratio in enumerate((2, 4))
        ]
        return tuple(view for view, _ in fits), None, chain([history for _, history in fits])

    def _room_views(self, problem: Problem) -> Fitted:
        assert self.window is not None and self.update is not None

        def fit(stage: int, guide: Any, window: int, bases: int) -> tuple[Any, History]:
            method = (ILRMA if self.linear else FastMNMF)(
                window=window,
                bases=bases,
                update=self.update,
                iterations=self.iterations,
                tolerance=self.tolerance * (_HASTE if stage else 1),
            )
            progress = share_of(problem.progress, stage, 3)
            # Waiting for the guide stops XLA from holding every stage's spectra at once.
            later = {
                "signals": problem.signals + 0 * jax.lax.stop_gradient(guide[0, 0]),
                "guide": guide,
            }
            return method.fit_window(dataclasses.replace(problem, **later, progress=progress))

        middle, first = fit(0, problem.guide, self.window, self.bases)
        guide = _sources(middle, problem)
        short, second = fit(1, guide, self._shorter(_SHORT_RATIO), self.bases)
        dry, echoic = _dry_and_echoic(
            guide, _sources(short, problem), problem.kept, min(short.window, _LONGEST_BLOCK)
        )
        if problem.sources == len(problem.signals):
            block = max(self.window // _BLOCK_RATIO, _LEAST_BLOCK)
            matrix, suffices = fit_matrix(
                problem.signals, problem.kept, block, UPDATES[self.update]
            )
            short = prefer_matrix(short, matrix, suffices)
            dry, echoic = jnp.where(suffices, 1, dry), jnp.where(suffices, 0, echoic)

        longer = jax.jit(lambda: fit(2, guide, _LONG_RATIO * (self.window or 0), 2 * self.bases))
        unused = jax.tree.map(jnp.zeros_like, longer.eval_shape())
        unused = unused[0], unused[1]._replace(converged=jnp.array(True))
        long, third = jax.lax.cond(echoic > 0, longer, lambda: unused)
        weights = jnp.stack([1 - dry - echoic, dry, echoic]).astype(guide.dtype)
        history = chain([first, second, third])
        converged = first.converged & second.converged & third.converged
        return (middle, short, long), weights, history._replace(converged=converged)


def _dry_and_echoic(middle: Array, short: Array, kept: Array, block: int) -> tuple[Array, Array]:
    """The weights of the short and the long window, from the first two fits' sources."""
    errors = ((short - middle) ** 2).sum(1) / ((middle**2).sum(1) + 1e-10)
    apart = 10 * jnp.log10(errors + 1e-10).mean()
    dry = jnp.interp(apart, jnp.array(_DRY), jnp.array([1.0, 0.0]))
    echoic = jnp.interp(apart, jnp.array(_ECHOIC), jnp.array([0.0, _LONG_WEIGHT]))
    # They also differ if it is the middle one that leaks, which fills the sources' pauses.
    deeper = _mean_share(middle, kept, block) - _mean_share(short, kept, block)
    cleaner = jnp.interp(deeper, jnp.array(_CLEANER), jnp.array([0.0, 1.0])) * (echoic == 0)
    return jnp.maximum(dry, cleaner), echoic


def _mean_share(sources: Array, kept: Array, block: int) -> Array:
    """The mean, in dB, of each source's share of each block's power."""
    blocks, weights = blocks_of(sources, kept, block)
    powers = (blocks**2).mean(-1) + 1e-10
    return 10 * jnp.log10(powers / powers.sum(0) + _LEAST_SHARE).mean(0) @ weights


def _sources(view: Separator, problem: Problem) -> Array:
    return view.components(problem.signals, problem.kept, view.reference)
