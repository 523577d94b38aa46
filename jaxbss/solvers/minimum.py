"""Minimise any function of a pytree, in a way that can itself be differentiated."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.errors import InputError, SeparationWarning
from jaxbss.plugins import PlugIn
from jaxbss.pytree import is_traced, pytree
from jaxbss.settings import Setting
from jaxbss.signals import trim, working_type
from jaxbss.solvers.implicit import Balance, at_optimum
from jaxbss.solvers.loop import ITERATIONS, TOLERANCE, History, iterate
from jaxbss.solvers.newton import as_real_vector
from jaxbss.solvers.optimisers import OPTIMISER, cost_and_slope, lbfgs, optimiser_step

_SOLVER = Setting(object, "", other=OPTIMISER)
# The share of a step that is remembered at the next, so that a refused one does not end the fit.
_FADE = 0.5
_ROUNDINGS = 4


@pytree
class Minimum:
    """Where `minimize` ended. A pytree.

    Attributes:
        parameters: Like `initial`.
        cost: The cost there.
        costs: The cost before each step. Traced, the last one is repeated up to the maximum.
        iterations: How many steps ran.
        converged: Whether the gradient or the steps fell below the tolerance.
    """

    parameters: Any
    cost: Array
    costs: Array
    iterations: int | Array
    converged: bool | Array


def minimize(
    cost: Callable[..., Array],
    initial: Any,
    solver: Any = None,
    *,
    args: tuple[Any, ...] = (),
    iterations: int = 1000,
    tolerance: float | Array = 1e-5,
) -> Minimum:
    """Minimise `cost(parameters, *args)`, a real number, over any pytree, real or complex.

    It can be traced by `jit`, `vmap` and `grad`, in `args` and in whatever `cost` closes over.

    Args:
        initial: The parameters to start from. Leaves that are not numbers are left as they are.
        solver: Any optax optimiser, or `jaxbss.Newton()`. Left out, `optax.lbfgs()`.
        args: Data for the cost. The same cost and solver then compile once for all data.
        iterations: The most steps.
        tolerance: Stop when the gradient's largest entry is under this, and under this share of
            its first size, or when steps have shrunk as much. 0 runs every iteration.

    Raises:
        InputError: An argument cannot be used, or the cost is not finite.
    """
    if not isinstance(args, tuple | list):
        raise InputError("args must be a tuple, as in args=(x,), with the comma.")
    if not callable(cost):
        raise InputError(f"cost must be a function of the parameters, not {type(cost).__name__}.")
    leaves, structure = jax.tree.flatten(initial)
    start = [_as_parameter(leaf) for leaf in leaves]
    if not any(leaf is not None and leaf.size for leaf in start):
        raise InputError("initial has no numbers to change.")
    fixed = [leaf if free is None else None for leaf, free in zip(leaves, start, strict=True)]
    free, history, value = _minimize(
        PlugIn.of(jax.tree_util.Partial(_call, PlugIn.of(cost), structure, fixed, args)),
        jax.tree.unflatten(structure, start),
        TOLERANCE.check("tolerance", tolerance),
        lbfgs() if solver is None else _SOLVER.check("solver", solver),
        ITERATIONS.check_static("iterations", iterations),
    )
    parameters = _completed(structure, fixed, free)
    costs, steps, converged = history
    if not is_traced((history, value)):
        steps, converged = int(steps), bool(converged)
        costs = trim(costs, steps)
        _check(value, costs, bool(converged or tolerance == 0))
    return Minimum(
        parameters=parameters, cost=value, costs=costs, iterations=steps, converged=converged
    )


def _as_parameter(leaf: Any) -> Array | None:
    if isinstance(leaf, bool) or not isinstance(
        leaf, int | float | complex | np.number | np.ndarray | Array
    ):
        return None
    if jnp.issubdtype(jnp.result_type(leaf), jnp.inexact):
        return jnp.asarray(leaf, jnp.result_type(leaf))
    return (
        jnp.asarray(leaf, working_type())
        if jnp.issubdtype(jnp.result_type(leaf), jnp.integer)
        else None
    )


def _completed(structure: Any, fixed: list[Any], free: Any) -> Any:
    moved = iter(jax.tree.leaves(free))
    return structure.unflatten([next(moved) if leaf is None else leaf for leaf in fixed])


def _call(cost: Any, structure: Any, fixed: list[Any], args: tuple[Any, ...], free: Any) -> Array:
    value = jnp.asarray(cost(_completed(structure, fixed, free), *args))
    if value.shape or not jnp.issubdtype(value.dtype, jnp.floating):
        raise InputError(
            f"cost must return one real number, not {value.dtype} of shape {value.shape}."
        )
    return value


def _check(value: Array, costs: Array, finished: bool) -> None:
    if not np.isfinite(costs[0]):
        raise InputError(f"The cost is {costs[0]} at initial. Start where it is finite.")
    if not np.isfinite(value):
        raise InputError(
            f"The cost became {value} at step {len(costs)}. Lower the solver's learning rate, or "
            "look for a gradient that is not finite, as that of a root or norm is at zero."
        )
    if not finished:
        warnings.warn(
            f"minimize did not converge in {len(costs)} iterations. Raise iterations, or set "
            "tolerance=0 to run a fixed number.",
            SeparationWarning,
            stacklevel=3,
        )


class _Descent(NamedTuple):
    parameters: Any
    state: Any
    slope: Array  # the sizes of the last gradient, the last few steps, and the longest step
    recent: Array
    longest: Array


def _size(tree: Any) -> Array:
    peaks = [jnp.abs(leaf).max(initial=0) for leaf in jax.tree.leaves(tree)]
    return jax.lax.stop_gradient(jnp.stack(peaks).max().astype(working_type()))


@jax.jit(static_argnums=(3, 4))
@jax.default_matmul_precision("highest")
def _minimize(
    cost: Callable[[Any], Array], start: Any, tolerance: Array, solver: Any, iterations: int
) -> tuple[Any, History, Array]:
    vector, unravel = as_real_vector(start)
    rounding = _ROUNDINGS * jnp.finfo(vector.dtype).eps
    steepness = _size(cost_and_slope(cost, start)[1]) + 1e-30

    def step(at: _Descent) -> tuple[_Descent, Array]:
        parameters, state, value, slope = optimiser_step(solver, cost, at.parameters, at.state)
        length = _size(jax.tree.map(jnp.subtract, parameters, at.parameters))
        recent, longest = jnp.maximum(length, _FADE * at.recent), jnp.maximum(length, at.longest)
        return _Descent(parameters, state, _size(slope), recent, longest), value

    def remaining(at: _Descent) -> Array:
        # Under a constraint the gradient never vanishes, and at the limit of precision nor can it.
        size = _size(at.parameters)
        stalled = at.recent <= rounding * size
        shrunk = jnp.where(stalled, 0, at.recent / jnp.minimum(at.longest, size))
        has_moved = at.longest > 100 * rounding * size
        by_steps = jnp.where(has_moved, 100 * shrunk, jnp.where(stalled, at.slope, jnp.inf))
        return jnp.minimum(at.slope / jnp.minimum(steepness, 1), by_steps)

    def fit() -> tuple[Any, History]:
        first = _Descent(start, solver.init(start), *jnp.zeros(3, steepness.dtype))
        end, history = iterate(
            step, first, iterations=iterations, tolerance=tolerance, remaining=remaining
        )
        return end.parameters, history

    def balance(parameters: Any, step: Array) -> Balance:
        moved = as_real_vector(parameters)[0] + step
        gradient = jax.grad(lambda at: cost(unravel(at)))(moved)
        distance = _size(gradient) / jnp.minimum(steepness, 1)
        return Balance(unravel(moved), gradient, lambda same: same, distance)

    parameters, history = at_optimum(fit, balance, lambda _: jnp.zeros_like(vector))
    return parameters, history, cost(parameters)
