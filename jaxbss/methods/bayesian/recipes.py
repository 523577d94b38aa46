"""Non-stationary ICA with nothing to set: by Gibbs sampling, and by particle filtering."""

import abc
import dataclasses
import functools
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.bayes import chains, starting
from jaxbss.bayes.draw import Data, Draw
from jaxbss.bayes.gibbs import start_at
from jaxbss.bayes.particles import LAG, PARTICLES, ParticleFilter
from jaxbss.bayes.prior import FAMILIES, Prior
from jaxbss.dsp.batching import in_turn
from jaxbss.errors import InputError
from jaxbss.memory import check_memory
from jaxbss.methods.base import Method, Shape
from jaxbss.methods.bayesian import levelling
from jaxbss.methods.instantaneous.identifiability import NON_GAUSSIAN
from jaxbss.methods.streaming import Streaming
from jaxbss.online.base import Adapter
from jaxbss.online.particles import Particles
from jaxbss.pytree import is_traced, pytree
from jaxbss.settings import Alternative, Setting
from jaxbss.solvers.loop import ITERATIONS, TOLERANCE, History, closed_form

FAMILY = Setting(str, "The sources' kind of density, to start from.", choices=tuple(FAMILIES))
SWITCHING = Setting(bool, "Let sources switch off, and give the probability that each is on.")
LEVEL = Setting(bool, "Fit a thinned copy at a steady loudness, as speech needs.")
CHAINS = Setting(int, "How many chains.", 1, 64)
SWEEPS = ITERATIONS._replace(summary="Sweeps of each chain, of which half are dropped.", least=16)
R_HAT = TOLERANCE._replace(summary="Warn if R-hat exceeds 1 by more; 0 never warns.")
PRIOR = Setting(
    object,
    "The priors, and any parameters that are known.",
    other=Alternative(
        "a jaxbss.bayes.Prior", lambda value: value if isinstance(value, Prior) else None
    ),
)

_LEAST_SAMPLES, _USUAL_SWEEPS = 20, 800
_MOST_DRAWS, _LEAST_DRAWS, _DRAWS_PER_CHAIN, _DRAWN_VALUES = 400, 32, 4, 2**24


class Track(NamedTuple):
    """A fit in the units of its data, with time last."""

    sources: Array  # (sources, samples)
    activity: Array  # (sources, samples)
    mixing: Array  # (draws, channels, sources, samples)
    history: History
    r_hat: Array | None
    log_evidence: Array | None


@pytree
class DriftingMethod(Method):
    """A method that fits a mixing matrix for each sample."""

    underdetermined: ClassVar[bool] = True
    assumption: ClassVar[str] = NON_GAUSSIAN
    most_channels: ClassVar[int] = 16
    most_sources: ClassVar[int] = 16
    slow_drift: ClassVar[float]  # that is held when signals are levelled

    family: str | None = FAMILY.field(None)
    switching: bool = SWITCHING.field(False)
    level: bool | None = LEVEL.field(None)
    prior: Prior | None = dataclasses.field(default=None, metadata={"setting": PRIOR})
    particles: int = PARTICLES.field(500)

    def check_size(self, shape: Shape) -> None:
        super().check_size(shape)
        if shape.samples < _LEAST_SAMPLES:
            raise InputError(
                f"The input is too short to separate: {shape.samples} samples, where {self.name} "
                f"needs at least {_LEAST_SAMPLES}."
            )
        values = shape.samples * shape.channels * max(shape.sources, shape.channels)
        check_memory(values * 30 * self.least_draws, "Cut it, or stream it: see NSICASMC().init.")

    @property
    def least_draws(self) -> int:
        """How many draws of the path it keeps, however long that is."""
        return _LEAST_DRAWS

    def resolve(self, shape: Shape) -> Self:
        return self

    def fit(self, key: Array, data: Data) -> Track:
        """Track standardised signals. Pure and traceable, but not differentiable."""
        if not self.level:
            return self.track(key, data, _draws(data))
        copy, stride = levelling.level(data, self.slow_drift)
        track = self.track(key, copy, _draws(data))
        sources, activity, mixing = levelling.restore(data.x, stride, *track[:3])
        return Track(sources, activity, mixing, track.history, track.r_hat, None)

    @abc.abstractmethod
    def track(self, key: Array, data: Data, draws: int) -> Track:
        """Fit the model itself, and keep at most that many `draws` of the path."""


@pytree
class NSICAGibbs(DriftingMethod):
    """Bayesian ICA for a mixing matrix that drifts, from the whole record by Gibbs sampling.

    The model is `jaxbss.bayes.model`. Ahmed, Andrieu, Doucet and Rayner, "On-line non-stationary
    ICA using mixture models", ICASSP 2000.
    """

    name: ClassVar[str] = "nsica-gibbs"
    slow_drift: ClassVar[float] = 2e-5

    iterations: int = SWEEPS.field(None)
    tolerance: float | Array = R_HAT.field(0.2)
    particles: int = PARTICLES.field(200)
    chains: int = CHAINS.field(4)

    @property
    def least_draws(self) -> int:
        return max(_LEAST_DRAWS, _DRAWS_PER_CHAIN * self.chains)

    def resolve(self, shape: Shape) -> Self:
        usual = _USUAL_SWEEPS * (2 if shape.sources > shape.channels else 1)
        return dataclasses.replace(self, iterations=self.iterations or usual)

    def track(self, key: Array, data: Data, draws: int) -> Track:
        tracker = ParticleFilter(prior=data.prior, particles=self.particles, lag=0)
        choice_key, key = jax.random.split(key)
        start = starting.choose(tracker, choice_key, data, self.family)
        each = max(min(draws // self.chains, self.iterations // 2), _DRAWS_PER_CHAIN)
        thinning = self.iterations // (2 * each)
        run = functools.partial(
            chains.run_chain, data=data, draws=self.iterations // (2 * thinning), thinning=thinning
        )

        def warm_up(keys: Array) -> tuple[Draw, Array]:
            path = starting.there_and_back(tracker, keys[0], data, start, len(data.kept))
            chain = run(keys[1], start=start_at(path.estimates.mixing, start))
            return chain.last, chain.log_likelihoods

        keys, traced = jax.random.split(key, (3, self.chains)), is_traced((key, data))
        ends, early = zip(*in_turn(warm_up, list(keys[:2].T), traced), strict=True)
        restarts = list(zip(keys[2], chains.restarts(ends, early), strict=True))
        runs = in_turn(lambda restart: run(restart[0], start=restart[1]), restarts, traced)
        sources, activity, mixing, r_hat = chains.pool(runs)
        costs = -jnp.concatenate([early[0], runs[0].log_likelihoods]) / data.kept.sum()
        history = History(costs, jnp.array(len(costs)), r_hat < 1 + self.tolerance)
        return Track(sources, activity, mixing, history, r_hat, None)


@pytree
class NSICASMC(DriftingMethod, Streaming):
    """The same model by a particle filter, which needs only the past and a short lag.

    Ahmed, Andrieu, Doucet and Rayner, "On-line non-stationary ICA using mixture models", ICASSP
    2000. `init` and `step` take a stream.
    """

    name: ClassVar[str] = "nsica-smc"
    slow_drift: ClassVar[float] = 8e-5  # a filter lags, so it needs more

    lag: int = LAG.field(20)

    def adapter(self, shape: Shape, pickup: Array, key: Array) -> Adapter:
        if self.prior is not None or self.level:
            raise InputError("A stream takes no prior or level. See jaxbss.bayes.ParticleFilter.")
        prior = Prior(sources=shape.sources, switching=self.switching).checked(shape.channels)
        tracker = ParticleFilter(prior=prior, particles=self.particles, lag=self.lag)
        return Particles.start(pickup, tracker, [self.family] if self.family else [*FAMILIES], key)

    def track(self, key: Array, data: Data, draws: int) -> Track:
        tracker = ParticleFilter(prior=data.prior, particles=self.particles, lag=self.lag)
        keys, samples = jax.random.split(key, 4), len(data.kept)
        start = starting.choose(tracker, keys[0], data, self.family)
        back = starting.there_and_back(
            tracker, keys[1], data, start, min(samples, starting.EXCERPT)
        )
        final = starting.run(tracker, keys[2], data, back.learned, back.mixing, samples, False)
        sources, activity, mixing, deviation, _ = final.estimates
        normal = jax.random.normal(keys[3], (draws // 2, *mixing.shape[:2], 1))
        paths = mixing + deviation * jnp.concatenate([normal, -normal])  # whose mean is exact
        history = closed_form(-final.log_evidence / data.kept.sum())
        return Track(sources, activity, paths, history, None, final.log_evidence)


def _draws(data: Data) -> int:
    """How many draws of the path to keep."""
    return max(min(_DRAWN_VALUES // (data.x.size * data.prior.sources), _MOST_DRAWS), _LEAST_DRAWS)
