"""Gradients of an optimum from the conditions that hold there, with no need of the path to it.

Blondel et al., "Efficient and modular implicit differentiation", NeurIPS 2022.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxbss.autodiff import Moving, hoisted, with_adjoint
from jaxbss.dsp.batching import any_member
from jaxbss.solvers.krylov import conjugate_residuals
from jaxbss.solvers.loop import History

Solution = TypeVar("Solution")


class _Limits(NamedTuple):
    converged: float  # the `distance` within which a fit that converged is at its optimum
    cut_short: float  # the same for one that did not
    solve: float  # the relative residual of the linear solve


_LIMITS = {32: _Limits(2e-3, 3e-5, 1e-3), 64: _Limits(1e-5, 1e-7, 1e-6)}


class Balance(NamedTuple):
    """The conditions of an optimum, a step away from a solution.

    Attributes:
        solution: Where the step leads.
        gradient: Shaped like the step, and zero at the optimum.
        newton: Multiplies by a positive definite guess at the inverse of the gradient's Jacobian.
        distance: The size of the gradient, on a scale where 1 is a poor start.
    """

    solution: Any
    gradient: Any
    newton: Callable[[Any], Any]
    distance: Array


def at_optimum(
    fit: Callable[[], tuple[Solution, History]],
    balance: Callable[[Solution, Any], Balance],
    origin: Callable[[Solution], Any],
) -> tuple[Solution, History]:
    """`fit()`, with an implicit gradient wherever that is the right one.

    That takes a fit that has reached its optimum, and a loss that does not depend on the costs on
    the way or on where it lies in a flat valley. Otherwise the gradient goes back through `fit`.
    `origin(solution)` is the real step of zero for `balance(solution, step)`.
    """

    def probe(solution: Solution, step: Array, vector: Array) -> tuple[Any, Array, Array, Array]:
        unravel = ravel_pytree(origin(solution))[1]
        moved, gradient, newton, distance = balance(solution, unravel(step))
        return moved, ravel_pytree(gradient)[0], ravel_pytree(newton(unravel(vector)))[0], distance

    def run(fit: Any, *_: Any) -> tuple[Solution, History]:
        return fit()

    def record(fit: Any, *_: Any) -> tuple[Any, Any]:
        return (fit(),) * 2

    fit = hoisted(fit)
    solution = jax.eval_shape(fit)[0]
    zero = jnp.zeros_like(jax.eval_shape(lambda s: ravel_pytree(origin(s))[0], solution))
    return with_adjoint(run, _pull, record)(fit, hoisted(probe, solution, zero, zero), zero)


def _pull(moving: Moving, arguments: Any, result: Any, cotangent: Any) -> list[Array]:
    (fit, probe, zero), (solution, history) = arguments, result
    parts, limits = Moving.among(solution), _LIMITS[jnp.finfo(zero.dtype).bits]
    given, wanted = moving.of(arguments), parts.of(cotangent[0])
    # The fit's leaves come before those of the conditions.
    count = sum(moving.flags[: len(jax.tree.leaves(fit))])

    def transposed(function: Callable[[Array], Any]) -> Callable[[Any], Array]:
        pull = jax.vjp(function, zero)[1]
        return lambda vector: pull(vector)[0]

    near = probe(solution, zero, zero)[3] < jnp.where(
        history.converged, limits.converged, limits.cut_short
    )
    near &= ~cotangent[1].costs.any()
    target = transposed(lambda step: parts.of(probe(solution, step, zero)[0]))(wanted)
    multipliers, solved = conjugate_residuals(
        transposed(lambda step: probe(solution, step, zero)[1]),
        transposed(lambda vector: probe(solution, zero, vector)[2]),
        jnp.where(near, target, 0),
        limits.solve,
    )
    implicit = near & solved

    def conditions(data: list[Array]) -> tuple[list[Array], Array]:
        moved, gradient, *_ = moving.into(arguments, given[:count] + data)[1](solution, zero, zero)
        return parts.of(moved), gradient

    def path(data: list[Array]) -> tuple[list[Array], Array]:
        end, history = moving.into(arguments, data + given[count:])[0]()
        return parts.of(end), history.costs

    # A loss that ignores this fit, as it does a start that lost, needs neither.
    asked = jnp.array([leaf.any() for leaf in (*wanted, cotangent[1].costs)]).any()
    return [
        *_pulled_if(asked & ~implicit, path, given[:count], (wanted, cotangent[1].costs)),
        *_pulled_if(asked & implicit, conditions, given[count:], (wanted, -multipliers)),
    ]


def _pulled_if(
    needed: Array, function: Callable[[list[Array]], Any], data: list[Array], cotangent: Any
) -> list[Array]:
    """The cotangent of `data` if `needed`, and else zeros, with none of the work."""

    def pull() -> list[Array]:
        return [jnp.where(needed, part, 0) for part in jax.vjp(function, data)[1](cotangent)[0]]

    return jax.lax.cond(any_member(needed), pull, lambda: jax.tree.map(jnp.zeros_like, data))
