"""The loop that every iterative method runs in."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.autodiff import Moving, hoisted, with_adjoint
from jaxbss.dsp.batching import any_member, is_batched
from jaxbss.pytree import either
from jaxbss.settings import Setting
from jaxbss.solvers.reversal import Tape, reverse

ITERATIONS = Setting(int, "The most iterations to run.", 1, 100_000)
TOLERANCE = Setting(float, "Stop when the cost changes by less; 0 runs every iteration.", 0)

State = TypeVar("State")
Progress = Callable[[float], None]


class History(NamedTuple):
    """How a fit went."""

    costs: Array  # (maximum iterations,), the last cost repeated after the stop
    iterations: Array
    converged: Array


class _Loop(NamedTuple):
    step: Callable[..., Any]
    remaining: Callable[..., Array] | None
    lean: Callable[[Any], Any]
    full: Callable[[Any], Any]
    tolerance: Array
    first_judged: Array
    most: Array


class _Carry(NamedTuple):
    state: Any
    costs: Array
    iteration: Array
    change: Array


def iterate(
    step: Callable[[State], tuple[State, Array]],
    state: State,
    *,
    iterations: int,
    tolerance: float | Array,
    least: int = 0,
    patience: int | Array | None = None,
    remaining: Callable[[State], Array] | None = None,
    progress: Progress | None = None,
    lean: Callable[[State], Any] = lambda state: state,
    full: Callable[[Any], State] = lambda state: state,
) -> tuple[State, History]:
    """Repeat `state, cost = step(state)` until the cost changes by less than `tolerance`.

    If given, `remaining(state)` is compared with the tolerance in place of that change.
    It ignores the tolerance for the first `least` steps, and always stops at `iterations` and at a
    cost that is not finite. `patience` is a lower limit than `iterations`, which may be traced.
    Gradients go back through the steps that ran, in bounded memory. They save `lean(state)`, from
    which `full` must rebuild it.
    `progress` is called on the host with an estimate of the fraction done.
    """
    dtype = jnp.result_type(float)
    state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)
    loop = _Loop(
        hoisted(step, state),
        remaining and hoisted(remaining, state),
        jax.tree_util.Partial(lean),
        hoisted(full, lean(state)),
        jnp.asarray(tolerance, dtype),
        jnp.array(max(min(least, iterations - 1), 1)),
        jnp.asarray(iterations if patience is None else patience),
    )
    start = _Carry(state, jnp.zeros(iterations, dtype), jnp.array(0), jnp.array(jnp.inf, dtype))
    end = with_adjoint(functools.partial(_run, progress), _unroll, _record)(loop, start)
    return end.state, _history(end.costs, end.iteration, end.change < tolerance)


def chain(histories: Sequence[History]) -> History:
    """The history of several fits that ran one after another."""
    costs = jnp.concatenate([history.costs for history in histories])
    done = histories[0].iterations
    for history in histories[1:]:
        costs = jax.lax.dynamic_update_slice(costs, history.costs, (done,))
        done += history.iterations
    return _history(costs, done, histories[-1].converged)


def closed_form(cost: Array) -> History:
    """The history of a fit that takes one step."""
    return History(cost[None], jnp.array(1), jnp.array(True))


def share_of(progress: Progress | None, stage: int, stages: int) -> Progress | None:
    """Report one of several equal stages as its part of the whole."""
    return None if progress is None else lambda done: progress((stage + done) / stages)


def _history(costs: Array, iterations: Array, converged: Array) -> History:
    padded = jnp.where(jnp.arange(len(costs)) < iterations, costs, costs[iterations - 1])
    return History(padded, iterations, converged)


def _unfinished(loop: _Loop, carry: _Carry) -> Array:
    return (carry.iteration < loop.most) & (carry.change >= loop.tolerance)  # False for NaN


def _advance(loop: _Loop, carry: _Carry) -> _Carry:
    state, cost = loop.step(carry.state)
    if loop.remaining is None:
        change = jnp.abs(cost - carry.costs[carry.iteration - 1])
    else:
        change = loop.remaining(state)
    change = jnp.where(carry.iteration >= loop.first_judged, change, jnp.inf)
    change = jax.lax.stop_gradient(jnp.where(jnp.isfinite(cost), change, jnp.nan))
    costs = carry.costs.at[carry.iteration].set(cost)
    return _Carry(state, costs, carry.iteration + 1, change.astype(costs.dtype))


def _run(progress: Progress | None, loop: _Loop, start: _Carry) -> _Carry:
    def advance(carry: _Carry) -> _Carry:
        carry = _advance(loop, carry)
        if progress is not None:
            # Changes shrink roughly as the inverse square of the iteration.
            settled = jnp.sqrt(loop.tolerance / (carry.change + loop.tolerance / 100))
            fraction = jnp.fmin(jnp.fmax(carry.iteration / len(carry.costs), settled), 1)
            jax.debug.callback(lambda done: progress(float(done)), fraction)
        return carry

    return jax.lax.while_loop(functools.partial(_unfinished, loop), advance, start)


def _record(loop: _Loop, start: _Carry) -> tuple[_Carry, tuple[Tape, Array, Array]]:
    """`_run`, with a tape. A batch keeps one time for all, or it would copy the tape every step."""

    def advance(state: tuple[_Carry, Tape, Array]) -> tuple[_Carry, Tape, Array]:
        carry, tape, time = state
        moved = _unless_done(_unfinished(loop, carry), _advance(loop, carry), carry)
        return moved, tape.write(time, time, loop.lean(carry.state)), time + 1

    first = start, Tape.blank(loop.lean(start.state), len(start.costs)), jnp.array(0)
    end, tape, steps = jax.lax.while_loop(
        lambda state: any_member(_unfinished(loop, state[0])), advance, first
    )
    return end, (tape, steps, end.iteration)


def _unroll(
    moving: Moving, arguments: tuple[_Loop, _Carry], saved: tuple[Tape, Array, Array], end: _Carry
) -> list[Array]:
    """Pull the cotangent of the `end` back through each step."""
    (loop, start), (tape, steps, own_steps) = arguments, saved
    parts, given = Moving.among(start.state), moving.of(arguments)
    # The loop's leaves come first, and those of the step first among them.
    count = sum(moving.flags[: len(jax.tree.leaves(loop.step))])

    def advance(time: Array, lean: Any) -> Any:
        return _unless_done(time < own_steps, loop.lean(loop.step(loop.full(lean))[0]), lean)

    def retreat(time: Array, lean: Any, adjoint: Any) -> Any:
        state = loop.full(lean)

        def step(data: list[Array], moved: list[Array]) -> tuple[list[Array], Array]:
            changed = moving.into(arguments, data + given[count:])[0]
            after, cost = changed.step(parts.into(state, moved))
            return parts.of(after), cost.astype(end.costs.dtype)

        total, later = adjoint
        more, earlier = jax.vjp(step, given[:count], parts.of(state))[1]((later, end.costs[time]))
        return _unless_done(
            time < own_steps, (jax.tree.map(jnp.add, total, more), earlier), adjoint
        )

    zeros = jax.tree.map(jnp.zeros_like, arguments)
    adjoint = moving.of(zeros)[:count], parts.of(end.state)
    # A loss ignores some fits, such as those from a start that lost.
    asked = any_member(jnp.array([leaf.any() for leaf in (*adjoint[1], end.costs)]).any())
    total, first = reverse(advance, retreat, tape, steps * asked, adjoint)
    rest = moving.of((zeros[0], zeros[1]._replace(state=parts.into(start.state, first))))
    return total + rest[count:]


def _unless_done(going: Array, new: State, old: State) -> State:
    """`new`, but for the members of a batch that have stopped. Alone, a loop is always `going`."""
    return either(going | ~is_batched(going), new, old)
