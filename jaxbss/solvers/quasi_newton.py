"""L-BFGS in the relative change of an unmixing matrix, which every such cost shares.

Ablin, Cardoso and Gramfort, "Faster independent component analysis by preconditioning with Hessian
approximations", IEEE Trans. Signal Processing, 2018, and "Faster ICA under orthogonal constraint",
ICASSP 2018.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.relative import Local
from jaxbss.dsp.matrices import expm1, straighten, times
from jaxbss.pytree import either
from jaxbss.solvers.implicit import Balance, at_optimum
from jaxbss.solvers.loop import History, Progress, iterate

_TRIES = 10
_LONGEST_TURN = 100
# A gradient under this many units of rounding that has stopped falling is as small as it can get.
_ROUNDINGS, _STALL = 200, 6
_SMALL, _LONG_STALL = 1e-3, 50

Measure = Callable[[Any, Array], Local]


class _State(NamedTuple):
    unmixing: Array
    local: Local
    step: Array  # the next one to try
    refusals: Array  # since the last step that was taken
    steps: Array  # (memory, sources, sources), newest first, and zero if forgotten
    changes: Array  # of the gradient, over those steps
    best: Array  # the smallest gradient so far
    since_best: Array


@dataclasses.dataclass(frozen=True)
class QuasiNewton:
    """How to descend. An iteration measures the cost once, so a step that is halved takes two.

    Attributes:
        orthogonal: Whether the matrix only turns.
        metric: The first guess of the Hessian. "fisher" is the cost's own curvature. "natural" and
            "plain" are the identity, for the relative change and for the matrix's own entries.
        memory: How many steps correct that guess.
        least_curvature: A floor for flat directions.
        graded: For costs whose curvature spans many decades. The tolerance is then on the gradient
            over the root of the curvature, and steps are damped by the gradient's size.
        as_published: Keep steps of negative curvature in memory, as the paper does. That crawls
            near a saddle, but reaches the same one of many minima.
    """

    orthogonal: bool
    metric: str = "fisher"
    memory: int = 7
    least_curvature: float = 0.01
    graded: bool = False
    as_published: bool = False

    def minimise(
        self,
        measure: Measure,
        data: Any,
        start: Array,
        *,
        iterations: int,
        tolerance: float | Array,
        progress: Progress | None = None,
    ) -> tuple[Array, History]:
        """Descend `measure(data, unmixing)` from `start` until the gradient is small."""

        def step(state: _State) -> tuple[_State, Array]:
            unmixing = self._moved(state.unmixing, state.step)
            state = self._judge(state, unmixing, self._tangent(measure(data, unmixing)))
            return state, state.local.cost()

        def remaining(state: _State) -> Array:
            rounding = _ROUNDINGS * jnp.finfo(start.dtype).eps
            stalled = (state.since_best >= _STALL) & (state.best < rounding)
            # Sharp densities and deep silences raise the rounding of a graded cost's gradient.
            stalled |= self.graded & (state.since_best >= _LONG_STALL) & (state.best < _SMALL)
            return jnp.where(stalled, 0, self._size(state.local))

        zeros, never = jnp.zeros_like(start), jnp.array(jnp.inf, start.dtype)
        past = jnp.zeros((max(self.memory, 1), *start.shape), start.dtype)
        local = Local.plain(never, zeros, zeros)
        state = _State(start, local, zeros, jnp.array(0), past, past, never, jnp.array(0))
        state, history = iterate(
            step,
            state,
            iterations=iterations,
            tolerance=tolerance,
            remaining=remaining,
            progress=progress,
        )
        return state.unmixing, history

    def optimum(
        self, measure: Measure, data: Any, start: Callable[[], Array], **limits: Any
    ) -> tuple[Array, History]:
        """`minimise` from `start()`, with an implicit gradient."""
        return at_optimum(
            lambda: self.minimise(measure, data, start(), **limits),
            functools.partial(self.balance, measure, data),
            jnp.zeros_like,
        )

    def balance(self, measure: Measure, data: Any, unmixing: Array, step: Array) -> Balance:
        """The conditions of a minimum, a relative `step` away from `unmixing`."""
        unmixing += times((step - step.T) / 2 if self.orthogonal else step, unmixing)
        local = self._tangent(measure(data, unmixing))
        newton = self._fisher(jax.lax.stop_gradient(local))
        distance = jnp.sqrt(jnp.abs(local.gradient * newton(local.gradient)).max())
        return Balance(unmixing, local.gradient, newton, distance)

    def _moved(self, unmixing: Array, step: Array) -> Array:
        if self.orthogonal:
            return straighten(unmixing + times(expm1(step), unmixing))
        return unmixing + times(step, unmixing)

    def _tangent(self, local: Local) -> Local:
        """For a matrix that only turns, the derivatives in the angle of each pair."""
        if not self.orthogonal:
            return local
        curvature = local.curvature - jnp.diagonal(local.gradient)[:, None]
        return local._replace(
            gradient=(local.gradient - local.gradient.T) / 2,
            curvature=(curvature + curvature.T) / 2,
        )

    def _size(self, local: Local) -> Array:
        curvature = jnp.maximum(local.curvature, self.least_curvature) if self.graded else 1.0
        return jnp.abs(local.gradient * jax.lax.rsqrt(curvature)).max()

    def _judge(self, state: _State, unmixing: Array, local: Local) -> _State:
        """Take the step that led to `unmixing` or refuse it, and choose the next one."""
        before = state.local
        fall = before.cost() - local.cost(before.signs)
        same = (local.signs == before.signs).all()
        # Where rounding hides the fall, the slopes at the two ends still show it.
        rounding = 10 * jnp.finfo(fall.dtype).eps * (len(unmixing) + jnp.abs(local.cost()))
        downhill = (state.step * (before.gradient + local.gradient)).sum() <= 0
        taken = jnp.where(same & (jnp.abs(fall) < rounding), downhill, fall > 0)
        taken = (taken & jnp.isfinite(local.gradient.sum())) | jnp.isinf(before.rest)
        refusals = jnp.where(taken, 0, state.refusals + 1)
        restart = refusals == _TRIES

        def remember(past: Array, newest: Array) -> Array:
            later = jnp.concatenate([newest[None], past[:-1]]) * same
            return jnp.where(taken, later, past * ~restart)

        steps = remember(state.steps, state.step)
        changes = remember(state.changes, local.gradient - before.gradient)
        unmixing, local = either(taken, (unmixing, local), (state.unmixing, before))
        step = self._direction(unmixing, local, steps, changes)
        if self.as_published:
            step = jnp.where(restart, -local.gradient, step)
        step = jnp.where(taken | restart, step, state.step / 2)
        if self.orthogonal:
            step *= jax.lax.rsqrt(jnp.maximum((step**2).sum() / _LONGEST_TURN**2, 1))
        size = jax.lax.stop_gradient(self._size(local))
        since_best = jnp.where(size < 0.9 * state.best, 0, state.since_best + 1)
        best = jnp.minimum(size, state.best)
        return _State(unmixing, local, step, refusals, steps, changes, best, since_best)

    def _direction(self, unmixing: Array, local: Local, steps: Array, changes: Array) -> Array:
        """The two loops of L-BFGS."""
        solve = self._first_guess(unmixing, local)
        bends = (steps * changes).sum((1, 2))
        usable = (jnp.abs(bends) if self.as_published else bends) > 1e-18
        inverse_bends = jnp.where(usable, 1 / jnp.where(usable, bends, 1), 0)
        scale: float | Array = 1.0
        if self.metric != "fisher":
            stiffness = (changes[0] * solve(changes[0])).sum() * inverse_bends[0]
            scale = 1 / jnp.where(usable[0], stiffness, 1)
        if not self.memory:
            return -scale * solve(local.gradient)

        def project(gradient: Array, pair: tuple[Array, ...]) -> tuple[Array, Array]:
            step, change, inverse_bend = pair
            weight = inverse_bend * (step * gradient).sum()
            return gradient - weight * change, weight

        def correct(direction: Array, pair: tuple[Array, ...]) -> tuple[Array, None]:
            step, change, inverse_bend, weight = pair
            return direction + (weight - inverse_bend * (change * direction).sum()) * step, None

        gradient, weights = jax.lax.scan(project, local.gradient, (steps, changes, inverse_bends))
        pairs = steps, changes, inverse_bends, weights
        return -jax.lax.scan(correct, scale * solve(gradient), pairs, reverse=True)[0]

    def _first_guess(self, unmixing: Array, local: Local) -> Callable[[Array], Array]:
        """The product with the inverse of the `metric`."""
        if self.metric == "natural":
            return lambda gradient: gradient
        if self.metric == "plain":
            inverse = jnp.linalg.inv(unmixing @ unmixing.T)
            return lambda gradient: gradient @ inverse
        return self._fisher(local)

    def _fisher(self, local: Local) -> Callable[[Array], Array]:
        own, least = local.curvature, jnp.asarray(self.least_curvature)
        if self.graded:
            least += 2 * jnp.abs(local.gradient) * self.orthogonal
        if self.orthogonal:
            return lambda gradient: gradient / jnp.maximum(own, least)
        # Entries `ij` and `ji` are coupled by the log-determinant, and by nothing else.
        smallest = (own + own.T - jnp.sqrt((own - own.T) ** 2 + 4)) / 2
        diagonal = jnp.eye(len(own), dtype=bool)
        raised = jnp.where(diagonal, 2, own + jnp.maximum(least - smallest, 0))
        return lambda gradient: jnp.where(
            diagonal,
            gradient / (own + 1),
            (raised.T * gradient - gradient.T) / (raised * raised.T - 1),
        )
