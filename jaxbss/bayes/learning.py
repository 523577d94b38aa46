"""Each particle's running estimate of the sources' densities and transitions.

Storvik, "Particle filters for state-space models with the presence of unknown static parameters",
IEEE Trans. Signal Processing, 2002.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbss.bayes.prior import Parameters, Prior
from jaxbss.bayes.sensing import of_states
from jaxbss.dsp.sums import add

# Tallies fade over this many samples, so that float32 can still add one on an endless stream.
_MEMORY = 1e5
_LEAST_VARIANCE = 1e-5


class Tallies(NamedTuple):
    """Sums over the past, with particles along a last axis."""

    moves: Array  # (sources, from state, to state)
    powers: Array  # (3, sources, states): sums of the source's powers 0, 1 and 2

    @classmethod
    def none(cls, sources: int, size: int) -> "Tallies":
        """Before any sample, for one particle."""
        return cls(jnp.zeros((sources, size, size)), jnp.zeros((3, sources, size)))

    def add(self, before: Array, states: Array, sources: Array, kept: Array) -> "Tallies":
        """Count one sample, for which the arguments are each `(sources, particles)`."""
        places = jnp.arange(self.moves.shape[1])[:, None]
        was, now, fade = (
            before[:, None] == places,
            kept * (states[:, None] == places),
            1 - kept / _MEMORY,
        )
        powers = jnp.stack([jnp.ones_like(sources), sources, sources**2])[:, :, None]
        return Tallies(
            fade * self.moves + was[:, :, None] * now[:, None], fade * self.powers + now * powers
        )

    def learned(self, prior: Prior, start: Parameters) -> tuple[Array, Array, Array]:
        """The means, variances and transitions. Known ones are held, and so is a mean of zero."""
        visits, sums, squares = self.powers
        first_means, first_variances, first_transitions = (value[..., None] for value in start[:3])
        free = (first_means != 0) & (prior.means is None)
        means = jnp.where(free, (first_means + sums) / (1 + visits), first_means)
        scatter = (
            jnp.maximum(squares - 2 * means * sums + visits * means**2, 0)
            + (means - first_means) ** 2
        )
        variances = (1 + free / (1 + visits)) * (2 * first_variances + scatter) / (2 + visits)
        off = prior.switching & (jnp.arange(prior.size)[:, None] == 0)
        variances = jnp.where(
            off | (prior.variances is not None),
            first_variances,
            jnp.maximum(variances, _LEAST_VARIANCE),
        )
        moves = self.moves + prior.size * prior.concentration * first_transitions
        transitions = moves / add(moves.transpose(2, 0, 1, 3))[:, :, None]
        return (
            means + 0 * visits,
            variances + 0 * visits,
            transitions if prior.transitions is None else first_transitions,
        )

    def beliefs(self, prior: Prior, start: Parameters, states: Array) -> tuple[Array, Array, Array]:
        """The means, variances, and odds of the next state, `(sources, states, particles)`."""
        means, variances, transitions = self.learned(prior, start)
        odds = jnp.stack([of_states(transitions[:, :, k], states) for k in range(prior.size)], 1)
        return means, variances, jnp.where(states[:, None] < 0, 1 / prior.size, odds)
