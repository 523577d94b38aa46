"""ICA that models the sensors' noise, which biases every other method."""

import dataclasses
import functools
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.noisy import NoisyModel, improve
from jaxbss.costs.relative import White
from jaxbss.errors import InputError
from jaxbss.methods.base import Shape
from jaxbss.methods.instantaneous.base import Fit, InstantaneousMethod, Whitened, unit_rows
from jaxbss.methods.instantaneous.identifiability import NON_GAUSSIAN, gaussian
from jaxbss.methods.instantaneous.likelihood import rough_start
from jaxbss.pytree import either, pytree
from jaxbss.settings import Setting
from jaxbss.solvers.loop import TOLERANCE, iterate

COMPONENTS = Setting(int, "Gaussians in each source's density.", 2, 8)

_MOST_STATES = 1024
_FIRST_NOISE = 0.1


class _Climb(NamedTuple):
    ahead: NoisyModel  # where the next step starts
    reached: NoisyModel
    cost: Array
    run: Array  # steps since the cost last rose
    lowest: Array
    fall: Array  # of the lowest cost, averaged over the last few steps


@pytree
class EM(InstantaneousMethod):
    """Expectation-maximisation for up to ten sources in strong Gaussian noise.

    Moulines, Cardoso and Gassiat, "Maximum likelihood for blind separation and deconvolution of
    noisy signals using mixture models", ICASSP 1997. The steps have momentum, with the restarts of
    O'Donoghue and Candès, 2015.
    """

    name: ClassVar[str] = "em"
    assumption: ClassVar[str] = NON_GAUSSIAN
    most_sources: ClassVar[int] = 10

    tolerance: float | Array = TOLERANCE.field(1e-6)
    components: int | None = COMPONENTS.field(None)

    def resolve(self, shape: Shape) -> Self:
        components = self.components or (3 if 3**shape.sources <= _MOST_STATES else 2)
        if components**shape.sources > _MOST_STATES:
            raise InputError(
                f"em sums over components ** sources states, at most {_MOST_STATES}, not "
                f"{components} ** {shape.sources}. Ask for fewer of either."
            )
        return dataclasses.replace(super().resolve(shape), components=components)

    def fit(self, problem: Whitened) -> Fit:
        white = problem.white
        model = _first_model(
            white, unit_rows(rough_start(self, problem, False)), self.components or 0
        )
        zero = jnp.zeros((), white.samples.dtype)
        start = _Climb(model, model, zero + jnp.inf, zero, zero + jnp.inf, zero + 1)
        step = functools.partial(_step, white)
        end, history = iterate(step, start, remaining=lambda s: s.fall, **self.limits(problem))
        unmixing = jnp.linalg.inv(end.reached.mixing)
        return Fit(unmixing, history, gaussian(white, unmixing, skew=True))


def _first_model(white: White, rows: Array, components: int) -> NoisyModel:
    """Components side by side for a light-tailed output of `rows`, and nested for any other."""
    light = white.mean(lambda signals, _: ((rows @ signals) ** 4).sum(1))[:, None] < 3
    grid = jnp.linspace(-1, 1, components, dtype=rows.dtype)
    return NoisyModel(
        mixing=jnp.linalg.inv(rows),
        noise_root=_FIRST_NOISE**0.5 * jnp.eye(len(rows), dtype=rows.dtype),
        log_weights=jnp.where(light, 0, -grid / 2),
        means=jnp.where(light, 0.85 * grid / grid.std(), 0.05 * grid),
        log_variances=jnp.where(light, -1.7, 1.3 * grid - 0.3),
    )


def _step(white: White, state: _Climb) -> tuple[_Climb, Array]:
    improved, cost = improve(white, state.ahead)
    rounding = 10 * jnp.finfo(cost.dtype).eps * len(white.signals)
    kept = (state.run <= 1) | (cost < state.cost + rounding)
    reached, cost = either(kept, (improved, cost), (state.reached, state.cost))
    run = jnp.where(kept, state.run + 1, 0)
    momentum = jnp.maximum(run - 1, 0) / (run + 2)
    ahead = jax.tree.map(lambda now, last: now + momentum * (now - last), reached, state.reached)
    fall = 0.7 * state.fall + 0.3 * jnp.clip(state.lowest - cost, 0, 1)
    return _Climb(ahead, reached, cost, run, jnp.minimum(state.lowest, cost), fall), cost
