"""Run a loop backwards from a fixed number of saved states, recomputing those between.

Griewank, "Achieving logarithmic growth of temporal and spatial complexity in reverse automatic
differentiation", Optimization Methods and Software, 1992.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

_BYTES, _FEWEST, _MOST = 2**25, 16, 64


class Tape(NamedTuple):
    """The states before a loop's first steps, or before the steps that `times` lists."""

    states: Any
    times: Array

    @classmethod
    def blank(cls, state: Any, steps: int) -> Self:
        """Room for a loop of at most that many `steps`."""
        size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
        slots = min(steps, max(min(_BYTES // size, _MOST), _FEWEST))
        states = jax.tree.map(lambda leaf: jax.lax.empty((slots, *leaf.shape), leaf.dtype), state)
        return cls(states, jnp.arange(slots))

    def read(self, slot: Array) -> Any:
        """The state in `slot`."""
        return jax.tree.map(lambda s: jax.lax.dynamic_index_in_dim(s, slot, 0, False), self.states)

    def write(self, slot: Array, time: Array, state: Any) -> "Tape":
        """Save the `state` before step `time`. Past the end, it replaces the last."""
        return jax.tree.map(
            lambda saved, new: jax.lax.dynamic_update_index_in_dim(saved, new, slot, 0),
            self,
            Tape(state, time),
        )


def reverse(
    advance: Callable[[Array, Any], Any],
    retreat: Callable[[Array, Any, Any], Any],
    tape: Tape,
    steps: Array,
    adjoint: Any,
) -> Any:
    """Fold `adjoint = retreat(time, state, adjoint)` over the `steps`, from last to first.

    `advance(time, state)` is the step, and `tape` was written at each one. With `n` slots, no step
    is repeated more than once in a loop of up to `n² / 2`.
    """
    slots = len(tape.times)

    def save_further(time: Array, place: tuple[Tape, Array]) -> tuple[Tape, Array]:
        tape, top = place
        now, free = tape.times[top], slots - 1 - top
        gap = time - now
        stride = jnp.clip(jnp.maximum(jnp.minimum(free, gap - free + 1), 2 * gap // free), 1, gap)
        stride = jnp.where(gap <= free, 1, stride)
        state = jax.lax.fori_loop(now, now + stride, advance, tape.read(top))
        return tape.write(top + 1, now + stride, state), top + 1

    def back(carry: tuple[Array, Tape, Array, Any]) -> tuple[Array, Tape, Array, Any]:
        time, tape, top, adjoint = carry
        tape, top = jax.lax.while_loop(
            lambda place: place[0].times[place[1]] < time,
            lambda place: save_further(time, place),
            (tape, top),
        )
        return time - 1, tape, top - 1, retreat(time, tape.read(top), adjoint)

    # A loop that overran the tape is saved anew from its start.
    top = jnp.where(steps <= slots, steps - 1, 0)
    return jax.lax.while_loop(lambda carry: carry[0] >= 0, back, (steps - 1, tape, top, adjoint))[3]
