"""EASI: Cardoso and Laheld, "Equivariant adaptive source separation", IEEE TSP 1996."""

import dataclasses
from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxbss.online.base import (
    Adapter,
    Front,
    by_sample,
    peakedness,
    product,
    refined_inverse,
    score,
)
from jaxbss.pytree import pytree

_MEMORY = 4000.0
# Noise that keeps the matrix finite where channels are dead or copies, as a share of the power.
_DITHER = 1e-5


@pytree
class Equivariant(Adapter):
    """A matrix that whitens and turns by a little at each sample."""

    step: Array
    unmixing: Array
    mixing: Array
    tails: Array
    front: Front

    @classmethod
    def start(cls, pickup: Array, step: float | Array) -> Self:
        """With each output one channel."""
        unit, size = jnp.eye(len(pickup)), len(pickup)
        return cls(
            pickup=pickup,
            step=jnp.asarray(step, float),
            unmixing=unit,
            mixing=unit,
            tails=jnp.zeros(size),
            front=Front.unknown(size),
        )

    def advance(self, signals: Array, count: int | Array) -> tuple[Self, Array]:
        return by_sample(type(self)._take, self, signals, count)

    def _take(self, sample: Array) -> tuple[Self, Array]:
        front, centred, audible = self.front.after(sample, _MEMORY)
        outputs, step = product(self.unmixing, centred), self.step * audible
        y = outputs * front.level.scale
        tails = peakedness(self.tails, y, step)
        bent = 2 * score(tails, y)
        whitening = (
            jnp.outer(y, y) + _DITHER * product(self.unmixing, self.unmixing.T) - jnp.eye(len(y))
        )
        # These divisors bound each step, so that the inverse keeps up even through an outlier.
        change = whitening / (1 + 20 * step * (y * y).sum())
        change += (jnp.outer(bent, y) - jnp.outer(y, bent)) / (
            1 + 20 * step * jnp.abs(y).sum() * jnp.abs(bent).sum()
        )
        unmixing = self.unmixing - step * product(change, self.unmixing)
        mixing = refined_inverse(self.mixing, unmixing)
        moved = dataclasses.replace(
            self, unmixing=unmixing, mixing=mixing, tails=tails, front=front
        )
        return moved, product(self.mixing.T, self.pickup) * outputs
