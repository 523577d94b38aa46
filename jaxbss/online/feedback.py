"""Networks that take from each channel what the other outputs, now and earlier, leak into it.

Jutten and Hérault, "Blind separation of sources, part I", Signal Processing, 1991. With delays:
Van Gerven and Van Compernolle, "Signal separation by symmetric adaptive decorrelation", IEEE TSP
1995.
"""

import dataclasses
from typing import Self

import jax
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
from jaxbss.pytree import pytree, static

_MEMORY, _LEAST_SPAN = 4000.0, 200
_FLOOR = 1e-3
# Outputs this many times the input's level show that the loop rings, and it is then damped.
_RINGING, _DAMPING, _MOST_GAIN = 100.0, 0.9, 30.0


@pytree
class Feedback(Adapter):
    """The state of such a network.

    Attributes:
        leaks: `(channels, outputs, taps)`, zero on the diagonal.
        adapting: `(channels, outputs, 1)`: 1 for the leaks that are learned, else 0.
        loop: The inverse of the identity plus the first taps.
        recent: `(outputs, taps)`, newest first.
        bends: Whether outputs go through a nonlinearity, and so are made independent.
    """

    step: Array
    leaks: Array
    adapting: Array
    loop: Array
    recent: Array
    powers: Array
    tails: Array
    front: Front
    bends: bool = static()

    @classmethod
    def start(
        cls, pickup: Array, step: float | Array, taps: int, *, bends: bool, one_sided: bool
    ) -> Self:
        """With no leaks. If `one_sided`, only those into the first channel are learned."""
        size = len(pickup)
        adapting = (1 - jnp.eye(size)) * (jnp.arange(size)[:, None] < (1 if one_sided else size))
        return cls(
            pickup=pickup,
            step=jnp.asarray(step, float),
            leaks=jnp.zeros((size, size, taps)),
            adapting=adapting[..., None],
            loop=jnp.eye(size),
            recent=jnp.zeros((size, taps)),
            powers=jnp.ones(size),
            tails=jnp.zeros(size),
            front=Front.unknown(size),
            bends=bends,
        )

    def advance(self, signals: Array, count: int | Array) -> tuple[Self, Array]:
        return by_sample(type(self)._take, self, signals, count)

    def _take(self, sample: Array) -> tuple[Self, Array]:
        size, taps = self.recent.shape
        front, centred, audible = self.front.after(sample, _MEMORY)
        earlier = jnp.pad(self.recent[:, :-1], ((0, 0), (1, 0)))
        outputs = product(self.loop, centred - (self.leaks * earlier).sum((1, 2)))
        rings = jnp.abs(outputs).max() * front.level.scale > _RINGING
        rings |= jnp.abs(self.loop).max() > _MOST_GAIN
        outputs = jnp.where(rings, centred, outputs)
        recent = jnp.where(rings, 0, earlier).at[:, 0].set(outputs)
        heard = self.pickup * outputs + product((self.leaks * recent).sum(2).T, self.pickup)

        y = recent * front.level.scale
        powers = self.powers + audible * (y[:, 0] ** 2 - self.powers) / max(taps, _LEAST_SPAN)
        errors, tails = y[:, 0], self.tails
        if self.bends:
            unit = errors * jax.lax.rsqrt(powers + _FLOOR)
            tails = peakedness(tails, unit, audible * self.step)
            errors = score(tails, unit) * jnp.sqrt(powers + _FLOOR)
        # The mean of now and of late, so that neither an onset nor a zero crossing takes a leap.
        energy = (taps * powers + (y**2).sum(1)) / 2 + taps * _FLOOR
        rates = self.step * audible * errors[:, None] / (energy[:, None] + energy)
        leaks = (self.leaks + self.adapting * rates[..., None] * y) * jnp.where(rings, _DAMPING, 1)
        direct = jnp.eye(size) + leaks[..., 0]
        loop = jax.lax.cond(
            rings, lambda: jnp.linalg.pinv(direct), lambda: refined_inverse(self.loop, direct)
        )
        changes = {"leaks": leaks, "loop": loop, "recent": recent, "powers": powers, "tails": tails}
        return dataclasses.replace(self, front=front, **changes), heard
