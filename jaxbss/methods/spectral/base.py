"""The fit that spectral methods share: a source model and a spatial update, in turn."""

import abc
import dataclasses
import functools
import math
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.source_models import SourceModel
from jaxbss.costs.statistics import WINDOW
from jaxbss.dsp import small
from jaxbss.dsp.observations import Observations, analyse, observe
from jaxbss.dsp.sensors import two_are_steady
from jaxbss.dsp.stft import nearest_window
from jaxbss.errors import InputError
from jaxbss.methods.base import Shape, check_window
from jaxbss.methods.convolutive import ASSUMED_RATE, ConvolutiveMethod, Problem
from jaxbss.pytree import pytree
from jaxbss.separators.base import Separator
from jaxbss.separators.spectral import SpectralSeparator
from jaxbss.settings import Setting
from jaxbss.solvers.loop import History, iterate
from jaxbss.solvers.spatial import UPDATES, Demixing, SpatialUpdate

UPDATE = Setting(
    str, "The spatial update: exact for two channels, else ip.", choices=tuple(UPDATES)
)

CHANGING_LEVELS = (
    "their levels must change over time, and two or more are like steady Gaussian noise"
)
_WINDOW_SECONDS, _PLENTY_SECONDS = 0.512, 4
_GUIDED_SWEEPS = 6
_GUIDE_FLOOR = 1e-4


@pytree
class SpectralMethod(ConvolutiveMethod):
    """A recipe: subclasses say which source model to use."""

    assumption: ClassVar[str] = CHANGING_LEVELS
    counts_talkers: ClassVar[bool] = True
    wiener: ClassVar[bool] = False
    plateau: ClassVar[int] = 0  # iterations from a cold start in which a flat cost means nothing

    window: int | None = WINDOW.field(None)
    update: str | None = UPDATE.field(None)

    @abc.abstractmethod
    def source_model(self, observations: Observations, sources: int, key: Array) -> SourceModel:
        """The model of `sources` sources before it has seen the data."""

    def resolve(self, shape: Shape) -> Self:
        window = self.window or usual_window(shape)
        check_window(window, shape.samples)
        update = self.update or ("exact" if shape.channels == 2 else "ip")
        if update == "exact" and shape.channels != 2:
            raise InputError(
                f"The exact update needs 2 channels, not {shape.channels}. Use ip or iss."
            )
        return dataclasses.replace(self, window=window, update=update)

    def fit(self, problem: Problem) -> tuple[Separator, History]:
        return self.fit_window(problem)

    def fit_window(self, problem: Problem) -> tuple[SpectralSeparator, History]:
        """Fit at this method's one window."""
        assert self.window is not None and self.update is not None, "resolve() comes first"
        observations, update = observe(problem.signals, self.window), UPDATES[self.update]
        # Asked for one source, it still has to model what that source is separated from.
        model = self.source_model(observations, max(problem.sources, 2), problem.key)
        demixing = _microphones(observations)
        if problem.guide is not None:
            model, demixing = _follow(problem.guide, observations, model, demixing, update)
        (model, demixing), history = iterate(
            functools.partial(_alternate, update, observations),
            (model, demixing),
            iterations=self.iterations,
            tolerance=self.tolerance,
            least=self.plateau if problem.guide is None else 0,
            progress=problem.progress,
            lean=lambda state: (state[0].lean(), state[1]),
            full=lambda state: (state[0].full(), state[1]),
        )
        unmixing = small.matmul(demixing.unmixing, observations.whitener)
        gains = model.gains / model.gains.sum(1, keepdims=True) if self.wiener else model.gains
        separator = SpectralSeparator(
            unmixing=unmixing,
            mixing=small.invert(unmixing)[0],
            gains=gains,
            wiener=self.wiener,
            reference=jnp.array(0),
            order=jnp.arange(len(gains)),
            sample_rate=None,
        )
        return separator, history

    def is_ambiguous(
        self, separator: Separator, signals: Array, components: Array, kept: Array
    ) -> Array:
        return two_are_steady(components, kept)


def usual_window(shape: Shape, growth: float = 1) -> int:
    """Half a second, to hold a room's echo, or less where there is little data per channel.

    Each bin has a matrix to estimate from the frames, so short clips trade length for frames.
    Long ones may get up to `growth` times as much.
    """
    rate, per_channel = shape.sample_rate or ASSUMED_RATE, shape.samples / shape.channels
    plenty = min(math.sqrt(per_channel / (_PLENTY_SECONDS * rate)), growth)
    return nearest_window(min(_WINDOW_SECONDS * rate * plenty, per_channel / 2, WINDOW.most))


def _microphones(observations: Observations) -> Demixing:
    """Start with each output one microphone, at unit power."""
    rows = small.invert(observations.whitener)[0]
    return Demixing.of(rows * jax.lax.rsqrt(small.squared_norm(rows))[:, None])


def _follow(
    guide: Array,
    observations: Observations,
    model: SourceModel,
    demixing: Demixing,
    update: SpatialUpdate,
) -> tuple[SourceModel, Demixing]:
    """Start from waveforms, which carry the sources' order over from any window or method."""
    support = observations.support
    if len(guide) < len(model.gains):
        guide = jnp.concatenate([guide, jnp.zeros_like(guide)])
    powers = small.power(analyse(guide, 2 * (len(support.bins) - 1)))
    level = support.over_frames(powers).sum(1)
    powers = powers * (1 / (level + 1e-10 * level.mean() + 1e-15))[:, None, None] + _GUIDE_FLOOR
    model, weights = model.imitate(powers, support)
    covariances = observations.covariances(weights)
    sweeps = 1 if update is UPDATES["exact"] else _GUIDED_SWEEPS
    return model, small.sweep(sweeps, lambda _, start: update(start, covariances), demixing)


def _alternate(
    update: SpatialUpdate, observations: Observations, state: tuple[SourceModel, Demixing]
) -> tuple[tuple[SourceModel, Demixing], Array]:
    """One iteration, and the negative log-likelihood per whitened value at its start."""
    model, demixing = state
    model, weights, cost = model.update(observations, demixing.unmixing)
    cost -= observations.support.bins @ demixing.log_determinant
    demixing = update(demixing, observations.covariances(weights))
    return (model, demixing), cost / len(demixing.unmixing)
