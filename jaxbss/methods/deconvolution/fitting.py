"""Choose a start by likelihood, and run a natural-gradient solver from it."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.block_likelihood import BlockLikelihood
from jaxbss.costs.mixture import Mixture, centred_taps
from jaxbss.dsp import fir, small
from jaxbss.dsp.prediction import levinson
from jaxbss.dsp.stft import nearest_window
from jaxbss.methods.convolutive import Problem
from jaxbss.methods.envelopes import fit_filters, follow_envelopes, responses_of
from jaxbss.solvers import natural
from jaxbss.solvers.loop import History, iterate
from jaxbss.solvers.natural import Estimate

_LEAST_WINDOW, _WINDOW_PER_TAP, _BLOCKS = 256, 2, 64
# Envelopes of nearly all bins, then of the loud ones. The two seldom swap bands on the same input.
_QUIET_BINS = 0.03, 2.0
_FEW_TAPS = 12
_FAINT = 1e-2


class Prediction(NamedTuple):
    """Linear prediction of the first outputs. An `order` of 0 is none."""

    order: int
    shared: bool


class Plan(NamedTuple):
    """The settings of `NGA`, all chosen."""

    iterations: int
    tolerance: float | Array
    shape: float | Array
    density: natural.Density
    solver: Any
    step: float | Array
    several_starts: bool
    prediction: Prediction


def fit(plan: Plan, problem: Problem, first: Array) -> tuple[Array, History]:
    """Filters like `first`, whose outputs have unit variance."""
    taps = first.shape[-1]
    mixture = Mixture.of(problem.signals, problem.kept, taps)
    shapes = jnp.full(len(first), plan.shape, first.dtype)
    if problem.initial is not None:
        start = first
    elif plan.several_starts:
        start = _likeliest_start(plan, problem, mixture, first, shapes)
    else:
        start = predicted(plan.prediction, mixture, first)

    at = natural.standardised(mixture, natural.at_rest(mixture, start, shapes), plan.density.adapt)[
        0
    ]
    if plan.solver == "batch":
        step = functools.partial(natural.batch_step, plan.density, mixture)
    elif plan.solver == "block":
        frames = natural.frames_of(problem.signals, taps)
        step = functools.partial(natural.block_pass, plan.density, mixture, frames, plan.step)
        at = at._replace(memory=at.remaining)
    else:
        step = functools.partial(natural.optax_step, plan.solver, plan.density, mixture)
        at = at._replace(memory=(plan.solver.init(at.filters), at.remaining))
    at, history = iterate(
        step,
        at,
        iterations=plan.iterations,
        tolerance=plan.tolerance,
        remaining=lambda at: at.remaining,
        progress=problem.progress,
    )
    return natural.standardised(mixture, at, False)[0].filters, history


def predicted(prediction: Prediction, mixture: Mixture, filters: Array) -> Array:
    """`filters`, each row followed by the prediction-error filter of its output.

    The natural gradient's steps depend only on the outputs. So to start from the identity with the
    predictors in it is to filter the channels, adapt, and fold the predictors back.
    """
    if not prediction.order:
        return filters
    responses = mixture.on_grid(filters)
    powers = mixture.output_spectra(responses)
    powers /= powers.mean(1, keepdims=True)
    # Raising a band that holds no source would only drown the outputs in its rounding noise.
    powers += 1 - mixture.filled
    if prediction.shared:
        powers = powers.sum(0, keepdims=True)
    predictors = levinson(fir.lags_of(powers, 0, prediction.order + 1))[0]
    responses *= fir.response(predictors, 2 * (responses.shape[-1] - 1))[:, None]
    return centred_taps(responses, filters.shape[-1])


def _likeliest_start(
    plan: Plan, problem: Problem, mixture: Mixture, identity: Array, shapes: Array
) -> Array:
    """The identity, or long or short filters fitted to a separation of each frequency."""
    count, _, taps = identity.shape
    window = nearest_window(max(_LEAST_WINDOW, _WINDOW_PER_TAP * taps))
    blocks = BlockLikelihood.of(problem.signals, problem.kept, window, _BLOCKS)
    few = min(_FEW_TAPS, taps - taps // 2)

    def cost_of(filters: Array) -> Array:
        return _whitened_cost(plan.density, mixture, natural.at_rest(mixture, filters, shapes))

    def compete(leader: tuple[Array, Array], quiet: Array) -> tuple[tuple[Array, Array], None]:
        demixing, weighted = follow_envelopes(blocks, identity, quiet)
        unmixing, mixing, _ = responses_of(blocks, demixing)
        # Each output as its own channel hears it, which is a smooth choice of phase.
        rows = unmixing * jnp.diagonal(mixing).T[:, None]
        norms = small.squared_norm(rows) + 1e-20
        rows *= ((norms + _FAINT * jnp.exp(jnp.log(norms).mean(1, keepdims=True))) ** -0.5)[:, None]
        short = fit_filters(blocks, weighted, fir.identity(count, few, identity))
        short = jnp.pad(short, ((0, 0), (0, 0), (taps // 2, taps - taps // 2 - few)))
        entries = jnp.stack([centred_taps(rows, taps), short])
        costs = jnp.append(jax.lax.map(cost_of, entries), leader[1])
        best = jnp.nanargmin(costs)
        return (jnp.concatenate([entries, leader[0][None]])[best], costs[best]), None

    quiet_bins = jnp.array(_QUIET_BINS, identity.dtype)
    (best, _), _ = jax.lax.scan(compete, (identity, cost_of(identity)), quiet_bins)
    return predicted(plan.prediction, mixture, best)


def _whitened_cost(density: natural.Density, mixture: Mixture, at: Estimate) -> Array:
    """The cost once the outputs are white, so that a start's colouring is not held against it."""
    at = jax.lax.stop_gradient(at)
    responses = mixture.on_grid(at.filters)
    responses *= jax.lax.rsqrt(mixture.output_spectra(responses))[:, None]
    white = at._replace(filters=centred_taps(responses, 2 * at.filters.shape[-1]))
    white, _, outputs = natural.standardised(mixture, white, False)
    return mixture.cost(white.filters, density.surprise(outputs, at.shapes, natural.SMOOTHING))
