"""The particle filter of non-stationary ICA, on a stream at any level."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.bayes.particles import Estimate, ParticleFilter, State
from jaxbss.online.base import Adapter, Front, by_sample
from jaxbss.pytree import pytree

_MEMORY = 20_000.0
_NOISE, _DRIFT = 0.005, 1e-4  # as shares of the stream's power
_SPIKE = 8.0


@pytree
class Particles(Adapter):
    """A filter for each family of sources. The one with the most evidence so far is heard.

    Attributes:
        states: Stacked, with their keys as plain numbers, which can be saved.
    """

    tracker: ParticleFilter
    states: State
    evidence: Array
    front: Front

    @classmethod
    def start(cls, pickup: Array, tracker: ParticleFilter, families: list[str], key: Array) -> Self:
        """Knowing nothing of the mixing."""
        starts = [tracker.prior.start(len(pickup), family, _NOISE, _DRIFT) for family in families]
        states = [tracker.init(jax.random.key_data(key), start) for start in starts]
        return cls(
            pickup=pickup,
            tracker=tracker,
            states=jax.tree.map(lambda *leaves: jnp.stack(leaves), *states),
            evidence=jnp.zeros(len(families)),
            front=Front.unknown(len(pickup)),
        )

    @property
    def latency(self) -> int:
        return self.tracker.lag

    def advance(self, signals: Array, count: int | Array) -> tuple[Self, Array]:
        return by_sample(type(self)._take, self, signals, count)

    def _take(self, sample: Array) -> tuple[Self, Array]:
        front, centred, _ = self.front.after(sample, _MEMORY)
        x = centred * front.level.scale
        usable = (sample.any() & (jnp.abs(x).max() < _SPIKE)).astype(x.dtype)

        def advance(state: State) -> tuple[State, Estimate]:
            key = jax.random.wrap_key_data(state.key, impl="threefry2x32")
            state, estimate = self.tracker.advance(state._replace(key=key), x, usable)
            return state._replace(key=jax.random.key_data(state.key)), estimate

        states, estimates = jax.lax.map(advance, self.states)
        evidence = self.evidence + estimates.log_evidence
        heard = (self.pickup @ estimates.mixing * estimates.sources)[evidence.argmax()]
        moved = dataclasses.replace(
            self, states=states, evidence=evidence - evidence.max(), front=front
        )
        return moved, heard / front.level.scale
