"""Solvers for the sum of squared cross-correlations, under any constraint."""

import abc
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.decorrelation import Correlations
from jaxbss.errors import InputError
from jaxbss.pytree import pytree, static
from jaxbss.solvers.constraints import Constraint
from jaxbss.solvers.damping import FIRST_DAMPING, damped_step, next_damping
from jaxbss.solvers.implicit import Balance, at_optimum
from jaxbss.solvers.line_search import exact_step
from jaxbss.solvers.loop import History, Progress, iterate
from jaxbss.solvers.optimisers import optimiser_step

_TINY = 1e-30
# A cost that stays this near its lowest for this many steps has met the limit of its precision.
_LEVEL, _MOST_IDLE = 1e-3, 25
_MOST_FACTORISED, _RIDGE = 128, 1e-5


@pytree
class Objective:
    """The cost, on the filters that the constraint allows.

    A user's `penalty` of the cross-correlations takes the place of their sum of squares. Only the
    `Optax` solver heeds it.
    """

    correlations: Correlations
    constraint: Constraint
    penalty: Callable[[Array], Array] | None = None

    def cost(self, filters: Array) -> Array:
        """The cost of any filters."""
        if self.penalty is None:
            return self.correlations.cost(filters)
        blocks, lags = len(self.correlations.spectra), 2 * (self.correlations.lags or 0) + 1
        cost = jnp.asarray(
            self.penalty(self.correlations.residuals(filters).reshape(blocks, -1, lags))
        )
        if cost.shape:
            raise InputError(f"cost must return one number, not an array of shape {cost.shape}.")
        return cost

    def residuals(self, step: Array, filters: Array) -> Array:
        """The cost's terms a `step` away from `filters`."""
        return self.correlations.residuals(filters + self.constraint.tangent(filters, step))

    def move(self, filters: Array, step: Array) -> Array:
        """The allowed filters a `step` away."""
        return self.constraint.restore(filters + self.constraint.tangent(filters, step))

    def slope(self, filters: Array) -> tuple[Array, Array]:
        """The cost, and its gradient in the constraint's coordinates."""
        cost = jax.value_and_grad(
            lambda step: self.cost(filters + self.constraint.tangent(filters, step))
        )
        return cost(self.constraint.origin(filters))

    def curvature(self, filters: Array) -> tuple[Array, Array]:
        """The Gauss-Newton matrix in those coordinates, and the identity at its mean size."""
        origin = self.constraint.origin(filters)
        jacobian = jax.jacfwd(self.residuals)(origin, filters).reshape(-1, origin.size)
        matrix = 2 * jacobian.T @ jacobian
        return matrix, jnp.diag(matrix).mean() * jnp.eye(origin.size, dtype=origin.dtype)


class Point(NamedTuple):
    """Where a solver stands."""

    filters: Array
    cost: Array
    gradient: Array
    memory: Any


class _Track(NamedTuple):
    point: Point
    least: Array  # the lowest cost so far
    idle: Array  # steps for which the cost has stayed level with that


@pytree
class Solver(abc.ABC):
    """One way to take a step."""

    def start(self, objective: Objective, filters: Array) -> Any:
        """What it remembers before the first step."""
        return ()

    @abc.abstractmethod
    def step(self, objective: Objective, point: Point) -> tuple[Array, Any]:
        """The next filters, and what to remember."""


def descend(
    solver: Solver,
    objective: Objective,
    filters: Array,
    *,
    iterations: int,
    tolerance: float | Array,
    scale: Array | None = None,
    progress: Progress | None = None,
) -> tuple[Array, History]:
    """Minimise from `filters`, until the gradient is `tolerance` times what it was at first.

    From a start that is already close, give the gradient at a distant one as `scale`.
    """

    def advance(track: _Track) -> tuple[_Track, Array]:
        filters, memory = solver.step(objective, track.point)
        point = Point(filters, *objective.slope(filters), memory)
        level = jnp.abs(point.cost - track.least) <= _LEVEL * jnp.abs(track.least)
        idle = jnp.where(level & (point.cost >= track.least), track.idle + 1, 0)
        return _Track(point, jnp.minimum(point.cost, track.least), idle), point.cost

    def remaining(track: _Track) -> Array:
        return jnp.where(track.idle < _MOST_IDLE, _length(track.point.gradient) / unit, 0)

    filters = objective.constraint.restore(filters)
    point = Point(filters, *objective.slope(filters), solver.start(objective, filters))
    unit = _length(point.gradient if scale is None else scale) + _TINY
    track, history = iterate(
        advance,
        _Track(point, point.cost, jnp.array(0)),
        iterations=iterations,
        tolerance=tolerance,
        remaining=remaining,
        progress=progress,
    )
    return track.point.filters, history


def optimum(
    solver: Solver, objective: Objective, first: Array, scale: Array | None = None, **limits: Any
) -> tuple[Array, History]:
    """`descend` from `first`, with an implicit gradient."""

    def balance(filters: Array, step: Array) -> Balance:
        # The taps that the constraint holds are those of the start.
        filters = objective.move(filters + (first - jax.lax.stop_gradient(first)), step)
        gradient = objective.slope(filters)[1]
        unit = _length(objective.slope(first)[1] if scale is None else scale) + _TINY

        def newton(vector: Array) -> Array:
            if step.size > _MOST_FACTORISED and not isinstance(solver, LevenbergMarquardt):
                return vector
            curvature, metric = jax.lax.stop_gradient(objective.curvature(filters))
            return damped_step(-vector.ravel(), curvature, _RIDGE * metric)[0]

        return Balance(filters, gradient, newton, _length(gradient) / unit)

    fit = functools.partial(descend, solver, objective, first, scale=scale, **limits)
    return at_optimum(fit, balance, objective.constraint.origin)


def _length(vector: Array) -> Array:
    return jnp.linalg.norm(jax.lax.stop_gradient(vector))


def _inner(left: Array, right: Array) -> Array:
    return (left * right).sum()


def _ratio(top: Array, bottom: Array) -> Array:
    """`top / bottom`, or zero unless `bottom` is positive."""
    return jnp.where(bottom > 1e-18, top / jnp.maximum(bottom, 1e-18), 0)


def _search(objective: Objective, filters: Array, direction: Array) -> Array:
    """The multiple of `direction` that lowers the cost most."""
    peak = jax.lax.stop_gradient(jnp.abs(direction).max())
    direction *= _ratio(jnp.ones_like(peak), peak)
    change, residuals = (
        objective.constraint.tangent(filters, direction),
        objective.correlations.residuals,
    )
    constant, linear = jax.jvp(residuals, (filters,), (change,))
    return direction * exact_step(constant, linear, residuals(change))


@pytree
class SteepestDescent(Solver):
    """Along the gradient."""

    def step(self, objective: Objective, point: Point) -> tuple[Array, Any]:
        return objective.move(point.filters, _search(objective, point.filters, -point.gradient)), ()


@pytree
class ConjugateGradient(Solver):
    """Polak and Ribière's conjugate directions."""

    def start(self, objective: Objective, filters: Array) -> Any:
        return (objective.constraint.origin(filters),) * 2

    def step(self, objective: Objective, point: Point) -> tuple[Array, Any]:
        (direction, before), gradient = point.memory, point.gradient
        direction *= _ratio(_inner(gradient - before, gradient), _inner(before, before))
        direction -= gradient
        step = _search(objective, point.filters, direction)
        return objective.move(point.filters, step), (direction, gradient)


@pytree
class BFGS(Solver):
    """Quasi-Newton directions, from an inverse Hessian that starts as the identity."""

    def start(self, objective: Objective, filters: Array) -> Any:
        origin = objective.constraint.origin(filters).ravel()
        return jnp.eye(len(origin), dtype=origin.dtype), origin, origin

    def step(self, objective: Objective, point: Point) -> tuple[Array, Any]:
        (inverse, step, before), gradient = point.memory, point.gradient.ravel()
        change = gradient - before
        scaled = _ratio(step, _inner(step, change))
        image = inverse @ change
        half = scaled * (_inner(step, change) + _inner(change, image)) / 2 - image
        inverse += jnp.outer(scaled, half) + jnp.outer(half, scaled)
        direction = -(inverse @ gradient).reshape(point.gradient.shape)
        step = _search(objective, point.filters, direction)
        return objective.move(point.filters, step), (inverse, step.ravel(), gradient)


@pytree
class Alternating(Solver):
    """Newton's step for each row in turn, which is exact since the cost is quadratic in one."""

    def step(self, objective: Objective, point: Point) -> tuple[Array, Any]:
        def update(row: Array, filters: Array) -> Array:
            jacobian = jax.jacfwd(
                lambda taps: objective.correlations.residuals(filters.at[row].set(taps))
            )(filters[row])
            jacobian = jacobian.reshape(len(jacobian), -1)
            return objective.constraint.best_row(filters, row, jacobian.T @ jacobian)

        return jax.lax.fori_loop(0, len(point.filters), update, point.filters), ()


@pytree
class LevenbergMarquardt(Solver):
    """Damped Gauss-Newton steps in all free taps at once."""

    def start(self, objective: Objective, filters: Array) -> Any:
        return jnp.asarray(FIRST_DAMPING, filters.dtype)

    def step(self, objective: Objective, point: Point) -> tuple[Array, Any]:
        curvature, metric = objective.curvature(point.filters)
        step, solved = damped_step(point.gradient.ravel(), curvature, point.memory * metric)
        step = step.reshape(point.gradient.shape)
        # The fall is summed term by term, as the difference of two costs would be lost in rounding.
        change = objective.constraint.tangent(point.filters, step)
        residuals = objective.correlations.residuals
        before, shift = jax.jvp(residuals, (point.filters,), (change,))
        shift += residuals(change)
        better = solved & (_inner(shift, 2 * before + shift) <= 0)
        filters = objective.move(point.filters, jnp.where(better, step, 0))
        return filters, next_damping(point.memory, better)


@pytree
class Optax(Solver):
    """Any optax optimiser, those with a line search too."""

    optimiser: Any = static()

    def start(self, objective: Objective, filters: Array) -> Any:
        origin = objective.constraint.origin(filters)
        return filters, origin, self.optimiser.init(origin)

    def step(self, objective: Objective, point: Point) -> tuple[Array, Any]:
        anchor, offset, state = point.memory

        def cost(offset: Array) -> Array:
            return objective.cost(objective.move(anchor, offset))

        offset, state, *_ = optimiser_step(self.optimiser, cost, offset, state)
        return objective.move(anchor, offset), (anchor, offset, state)


SOLVERS: dict[str, Solver] = {
    "steepest": SteepestDescent(),
    "cg": ConjugateGradient(),
    "bfgs": BFGS(),
    "alternating": Alternating(),
    "lm": LevenbergMarquardt(),
}


def solver_for(choice: Any) -> Solver:
    """The solver that a name or an optax optimiser stands for."""
    return SOLVERS[choice] if isinstance(choice, str) else Optax(optimiser=choice)
