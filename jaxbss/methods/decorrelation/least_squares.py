"""The thesis's algorithm, and the two weightings that keep its cost a sum of squares."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.decorrelation import Correlations
from jaxbss.costs.statistics import Sums
from jaxbss.dsp import fir
from jaxbss.dsp.correlations import predictor
from jaxbss.methods.convolutive import Problem
from jaxbss.settings import Setting
from jaxbss.solvers.constraints import Constraint, FixedTaps, UnitRows
from jaxbss.solvers.loop import History
from jaxbss.solvers.optimisers import OPTIMISER
from jaxbss.solvers.squares import SOLVERS, Objective, optimum, solver_for

SOLVER = Setting(
    str,
    "How a sum of squares is minimised.",
    choices=tuple(SOLVERS),
    other=OPTIMISER,
)

_REWEIGHTINGS = 3
_LEAST_LAGS = 8


class Plan(NamedTuple):
    """The settings of `Decorrelation`, all chosen."""

    iterations: int
    tolerance: float | Array
    taps: int
    lags: int
    blocks: int
    segmentation: str
    window: int
    constraint: str | None
    solver: Any
    weighting: str
    starts: int
    noise: Array | None
    cost: Any


def usual_lags(taps: int) -> int:
    """Twice the filters' order. Fewer leave them free, and more add noise to an unweighted cost."""
    return max(2 * (taps - 1), _LEAST_LAGS)


def usual_choices(constraint: str | None, solver: Any, channels: int) -> tuple[str, Any]:
    """The constraint and solver, where they were left open.

    Beyond two channels the solution's diagonal is not constant. Freer constraints than needed let
    outputs take disjoint bands, which lowers the cost without separating.
    """
    constraint = constraint or ("diagonal" if channels == 2 else "extended")
    return constraint, solver or ("alternating" if constraint in ("power", "norm") else "lm")


def reach(weighting: str, taps: int, lags: int) -> int:
    """The largest lag of the input's correlations that a fit reads."""
    return (2 * lags if weighting == "optimal" else lags) + taps - 1


def working_bytes(
    channels: int, taps: int, reach: int, blocks: int, solver: Any, weighting: str
) -> float:
    """An upper estimate of a solver's peak memory."""
    columns = {"lm": channels**2 * taps, "alternating": channels * taps}.get(solver, 1)
    columns += 4 * reach * (weighting == "optimal")
    return 20.0 * blocks * channels**2 * (2 * reach + 1) * columns


def fit(plan: Plan, problem: Problem, first: Array) -> tuple[Array, History]:
    """The filters `(channels, channels, taps)`, starting from `first`."""
    signals, kept, noise = problem.signals, problem.kept, plan.noise
    furthest = reach(plan.weighting, plan.taps, plan.lags)
    whitening = None
    if plan.weighting == "prewhitened":
        whitening = predictor(signals)
        signals = fir.convolve_each(whitening, signals) * kept
    sums = Sums.of(signals, kept, furthest, plan.blocks, plan.segmentation, plan.window)
    by_lag = sums.less_noise(noise, problem.raw_project, whitening)
    if plan.weighting == "prewhitened":
        by_lag /= sums.powers()
    overall = sums.products.sum(0) / jnp.maximum(sums.counts.sum(), 1)
    constraint = constraint_named(plan.constraint, overall, plan.taps)
    solve = functools.partial(
        optimum, solver_for(plan.solver), iterations=plan.iterations, tolerance=plan.tolerance
    )

    # From the identity, the weighted cost stops short of separating where cross paths are strong.
    lags = plan.lags
    if plan.weighting == "optimal":
        lags = min(lags, usual_lags(plan.taps))
    plain = Objective(
        correlations=Correlations.of(by_lag, plan.taps, lags),
        constraint=constraint,
        penalty=plan.cost,
    )
    if plan.starts == 1:
        filters, history = solve(plain, first, progress=problem.progress)
    else:
        starts = scattered(constraint, first, plan.starts, problem.key)
        ends = jax.lax.map(functools.partial(solve, plain), starts)
        best = jnp.nanargmin(ends[1].costs[:, -1])
        filters, history = jax.tree.map(lambda each: each[best], ends)
    if plan.weighting != "optimal":
        return filters, history

    correlations = Correlations.of(by_lag, plan.taps, plan.lags)
    wide = Correlations.of(sums.biased(), plan.taps, 2 * plan.lags)

    def reweigh(_: int, last: tuple[Array, History]) -> tuple[Array, History]:
        weighted = dataclasses.replace(plain, correlations=correlations.weighted(last[0], wide))
        return solve(weighted, last[0], scale=weighted.slope(first)[1])

    return jax.lax.fori_loop(0, _REWEIGHTINGS, reweigh, (filters, history))


def scattered(constraint: Constraint, first: Array, count: int, key: Array) -> Array:
    """`first`, and random filters around it, `(count, channels, channels, taps)`."""
    origin = constraint.origin(first)
    steps = jax.random.normal(key, (count, *origin.shape), jnp.float32).astype(first.dtype)
    steps = steps.at[0].set(0) / origin.shape[1] ** 0.5
    return first + jax.vmap(constraint.tangent, (None, 0))(first, steps)


def constraint_named(name: str | None, by_lag: Array, taps: int) -> Constraint:
    """The constraint for signals with the centred correlations `(channels, channels, lags)`."""
    if name == "norm":
        return UnitRows(metric=jnp.eye(len(by_lag) * taps, dtype=by_lag.dtype))
    if name == "power":
        # Unbiased or denoised correlations can give some filters a negative power.
        metric = fir.block_toeplitz(by_lag, taps)
        deficit = jnp.maximum(-jnp.linalg.eigvalsh(metric)[0], 0)
        return UnitRows(metric=metric + 2 * deficit * jnp.eye(len(metric), dtype=metric.dtype))
    return FixedTaps(whole=name == "diagonal", delay=0)
