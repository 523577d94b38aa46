"""The loop that every iterative method runs in."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp.batching import any_member
from jaxbss.pytree import either

Data = TypeVar("Data")
State = TypeVar("State")
Progress = Callable[[float], None]


class History(NamedTuple):
    """How a fit went."""

    costs: Array  # (maximum iterations,), the last cost repeated after the stop
    iterations: Array
    converged: Array


class _Carry(NamedTuple):
    state: Any
    costs: Array
    iteration: Array
    change: Array
    first_judged: Array
    most: Array


def iterate(
    step: Callable[[Data, State], tuple[State, Array]],
    data: Data,
    state: State,
    *,
    iterations: int,
    tolerance: float | Array,
    least: int = 0,
    patience: int | Array | None = None,
    remaining: Callable[[Data, State], Array] | None = None,
    progress: Progress | None = None,
) -> tuple[State, History]:
    """Repeat `state, cost = step(data, state)` until the cost changes by less than `tolerance`.

    If given, `remaining(data, state)` is compared with the tolerance in place of that change.
    It ignores the tolerance for the first `least` steps, and always stops at `iterations` and at a
    cost that is not finite. `step` must take every traced value through `data` or `state`.
    `patience` is a lower limit than `iterations`, which may be traced.
    Gradients unroll the loop, recomputing inside each step.
    `progress` is called on the host with an estimate of the fraction done.
    """
    dtype = jnp.result_type(float)
    first_judged = jnp.array(max(min(least, iterations - 1), 1))
    start = _Carry(
        state,
        jnp.zeros(iterations, dtype),
        jnp.array(0),
        jnp.array(jnp.inf, dtype),
        first_judged,
        jnp.asarray(iterations if patience is None else patience),
    )
    advance = functools.partial(_advance, step, remaining)
    end = _run(advance, progress, data, jnp.asarray(tolerance, dtype), start)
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


def _unfinished(tolerance: Array, carry: _Carry) -> Array:
    return (carry.iteration < carry.most) & (carry.change >= tolerance)  # False for NaN


def _advance(
    step: Callable[..., Any], remaining: Callable[..., Array] | None, data: Any, carry: _Carry
) -> _Carry:
    state, cost = step(data, carry.state)
    if remaining is None:
        change = jnp.abs(cost - carry.costs[carry.iteration - 1])
    else:
        change = remaining(data, state)
    change = jnp.where(carry.iteration >= carry.first_judged, change, jnp.inf)
    change = jax.lax.stop_gradient(jnp.where(jnp.isfinite(cost), change, jnp.nan))
    costs = carry.costs.at[carry.iteration].set(cost)
    return carry._replace(state=state, costs=costs, iteration=carry.iteration + 1, change=change)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _run(
    step: Callable[..., Any], progress: Progress | None, data: Any, tolerance: Array, start: _Carry
) -> _Carry:
    def advance(carry: _Carry) -> _Carry:
        carry = step(data, carry)
        if progress is not None:
            # Changes shrink roughly as the inverse square of the iteration.
            settled = jnp.sqrt(tolerance / (carry.change + tolerance / 100))
            fraction = jnp.fmin(jnp.fmax(carry.iteration / len(carry.costs), settled), 1)
            jax.debug.callback(lambda done: progress(float(done)), fraction)
        return carry

    return jax.lax.while_loop(functools.partial(_unfinished, tolerance), advance, start)


@_run.defjvp
def _run_unrolled(
    step: Callable[..., Any], progress: Progress | None, primals: Any, tangents: Any
) -> tuple[_Carry, _Carry]:
    """A `while_loop` has no reverse mode, so differentiate scans that idle after the stop.

    Two levels of them keep only about `2√iterations` states, and skip idle steps in bulk.
    """
    del progress

    def run(data: Any, tolerance: Array, start: _Carry) -> _Carry:
        def repeat(move: Callable[[_Carry], _Carry], times: int, carry: _Carry) -> _Carry:
            @functools.partial(jax.checkpoint, prevent_cse=False)
            def once(carry: _Carry, _: None) -> tuple[_Carry, None]:
                going = _unfinished(tolerance, carry)
                # A `cond` on a batched flag could not be transposed for `grad` of `vmap`.
                moved = jax.lax.cond(any_member(going), move, lambda same: same, carry)
                return either(going, moved, carry), None

            return jax.lax.scan(once, carry, length=times)[0]

        inner = math.isqrt(len(start.costs))
        stretch = functools.partial(repeat, functools.partial(step, data), inner)
        return repeat(stretch, math.ceil(len(start.costs) / inner), start)

    return jax.jvp(run, primals, tangents)
