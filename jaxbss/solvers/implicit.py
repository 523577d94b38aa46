"""Gradients of an optimum from the conditions that hold there, with no need of the path to it.

Blondel et al., "Efficient and modular implicit differentiation", NeurIPS 2022.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxbss.autodiff import Moving, hoisted, vjp_at, with_adjoint
from jaxbss.dsp.batching import any_member
from jaxbss.pytree import either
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

    path = hoisted(fit)
    solution = jax.eval_shape(path)[0]
    zero = jnp.zeros_like(jax.eval_shape(lambda s: ravel_pytree(origin(s))[0], solution))
    # Both close over the same data, which must gather one gradient and not two.
    leaves, structure = jax.tree.flatten((path, hoisted(probe, solution, zero, zero), zero))
    places = {id(leaf): place for place, leaf in enumerate(leaves)}
    sources = [places[id(leaf)] for leaf in leaves]

    def functions(data: list[Array | None]) -> Any:
        return jax.tree.unflatten(structure, [data[place] for place in sources])

    def run(*data: Array | None) -> tuple[Solution, History]:
        return functions(list(data))[0]()

    data = [leaf if place in sources else None for place, leaf in enumerate(leaves)]
    return with_adjoint(run, functools.partial(_pull, functions), lambda *d: (run(*d),) * 2)(*data)


def _pull(functions: Any, moving: Moving, data: Any, result: Any, cotangent: Any) -> list[Array]:
    (_, probe, zero), (solution, history) = functions(data), result
    parts, limits = Moving.among(solution), _LIMITS[jnp.finfo(zero.dtype).bits]
    wanted, by_costs = parts.of(cotangent[0]), cotangent[1].costs

    def transposed(function: Callable[[Array], Any]) -> Callable[[Any], Array]:
        pull = jax.vjp(function, zero)[1]
        return lambda vector: pull(vector)[0]

    def conditions(*data: Array) -> tuple[list[Array], Array]:
        moved, gradient, *_ = functions(data)[1](solution, zero, zero)
        return parts.of(moved), gradient

    def path(*data: Array) -> tuple[list[Array], Array]:
        end, history = functions(data)[0]()
        return parts.of(end), history.costs

    limit = jnp.where(history.converged, limits.converged, limits.cut_short)
    near = (probe(solution, zero, zero)[3] < limit) & ~by_costs.any()
    target = transposed(lambda step: parts.of(probe(solution, step, zero)[0]))(wanted)
    multipliers, solved = conjugate_residuals(
        transposed(lambda step: probe(solution, step, zero)[1]),
        transposed(lambda vector: probe(solution, zero, vector)[2]),
        jnp.where(near, target, 0),
        limits.solve,
    )
    # A loss that ignores this fit, as it does a start that lost, needs neither way.
    asked = jnp.array([leaf.any() for leaf in (*wanted, by_costs)]).any()
    implicit = vjp_at(moving, conditions, data, (wanted, -multipliers))
    implicit = [jnp.where(asked & near & solved, part, 0) for part in implicit]
    return _replaced_if(
        asked & ~(near & solved), lambda: vjp_at(moving, path, data, (wanted, by_costs)), implicit
    )


def _replaced_if(needed: Array, compute: Callable[[], Any], otherwise: Any) -> Any:
    """`compute()` if `needed`. Under `vmap` too, it is skipped if no member needs it."""
    return jax.lax.cond(
        any_member(needed), lambda: either(needed, compute(), otherwise), lambda: otherwise
    )
