"""What the steps of a Gibbs sweep pass along. Time is the last axis."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbss.bayes.prior import Parameters, Prior
from jaxbss.bayes.sensing import Sensing, of_states


class Data(NamedTuple):
    """What a sweep holds fixed."""

    x: Array  # (channels, samples)
    kept: Array  # (samples,): 1 if observed, and else 0
    prior: Prior


class Draw(NamedTuple):
    """A value of every unknown."""

    mixing: Array  # (channels, sources, samples)
    sources: Array  # (sources, samples)
    states: Array  # (sources, samples)
    parameters: Parameters

    def moments(self, states: Array | None = None) -> tuple[Array, Array]:
        """The sources' prior means and variances in their states, or in others."""
        states = self.states if states is None else states
        means, variances = self.parameters[:2]
        return of_states(means[..., None], states), of_states(variances[..., None], states)

    def sensing(self, states: Array | None = None) -> Sensing:
        """How the samples arise in those states."""
        return Sensing.of(self.mixing, *self.moments(states), self.parameters.noise[..., None])

    def stiffness(self, prior: Prior) -> Array:
        """The precision of each of the mixing's `steps`, `(samples,)`."""
        first = jnp.arange(self.mixing.shape[-1]) == 0
        return 1 / jnp.where(first, prior.first_variance, self.parameters.drift)


def steps(path: Array) -> Array:
    """The changes along the last axis, of which the first is from zero."""
    return jnp.diff(path, prepend=jnp.zeros_like(path[..., :1]))
