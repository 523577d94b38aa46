"""The default pipeline: starts of several kinds compete, and the block likelihood judges them."""

import enum
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.block_likelihood import BlockLikelihood
from jaxbss.methods.convolutive import Problem
from jaxbss.methods.decorrelation.least_squares import Plan, scattered
from jaxbss.methods.decorrelation.starts import by_frequency, decorrelated
from jaxbss.methods.filters import unit_rows
from jaxbss.pytree import either
from jaxbss.solvers.constraints import FixedTaps
from jaxbss.solvers.crosstalk import white_bases
from jaxbss.solvers.implicit import Balance, at_optimum
from jaxbss.solvers.loop import History
from jaxbss.solvers.scoring import balance, maximise

_TRIAL_ITERATIONS, _TRIAL_TOLERANCE = 15, 1e-4
# In twice the log-likelihood: what a random start must gain, since some win by chance.
_LUCK = 30


class _Round(enum.IntEnum):
    """Where a round starts. No one start suits all data."""

    PLAIN = 0  # the thesis's solution, which suits steady sources
    PREWHITENED = 1  # the same from prewhitened blocks, which suits changing ones
    BY_FREQUENCY = 2  # a fit per frequency, which copes with strong cross paths
    REPAIRED = 3  # the same from the leader's outputs, which mends swapped bands
    RANDOM = 4
    FREED = 5  # the leader, with its diagonal no longer held
    FINAL = 6  # the leader, to full precision


class _Fitted(NamedTuple):
    filters: Array
    shapes: Array
    diagonal: Array  # whether its diagonal is held


class _Entry(NamedTuple):
    fitted: _Fitted
    score: Array
    history: History


def fit(plan: Plan, problem: Problem, first: Array) -> tuple[Array, History]:
    """The filters `(channels, channels, taps)`, and the history of their last refinement."""
    likelihood = BlockLikelihood.of(problem.signals, problem.kept, plan.window, plan.blocks)
    bases = jax.vmap(white_bases, (None, None, 0))(problem.signals, problem.kept, jnp.arange(2))

    def conditions(fitted: _Fitted, step: Any) -> Balance:
        # A warm start's held taps are its own.
        filters = fitted.filters + (first - jax.lax.stop_gradient(first))
        at = balance(likelihood, bases[fitted.diagonal.astype(int)], filters, fitted.shapes, step)
        return at._replace(solution=fitted._replace(filters=at.solution))

    fitted, history = at_optimum(
        functools.partial(_contest, plan, problem, first, likelihood, bases),
        conditions,
        lambda fitted: (jnp.zeros_like(fitted.filters).ravel(), jnp.zeros_like(fitted.shapes)),
    )
    return fitted.filters, history


def _contest(
    plan: Plan, problem: Problem, first: Array, likelihood: BlockLikelihood, bases: Array
) -> tuple[_Fitted, History]:
    channels, count = len(first), jnp.maximum(problem.kept.sum(), 2).astype(first.dtype)
    held = plan.constraint == "diagonal" or (plan.constraint is None and channels == 2)
    freed = plan.constraint != "diagonal"
    # Each tap gains a little by fitting noise, for as long as it is allowed to.
    tolerance = plan.tolerance * plan.taps
    refine = functools.partial(maximise, likelihood, iterations=plan.iterations)
    if problem.initial is not None:
        best, history = refine(first, bases[int(not freed)], tolerance=tolerance)
        return _Fitted(best.filters, best.shapes, jnp.array(not freed)), history

    rounds = [_Round.PLAIN, _Round.PREWHITENED]
    rounds += [_Round.BY_FREQUENCY, _Round.REPAIRED] * freed
    rounds += [_Round.RANDOM] * (plan.starts - 1) + [_Round.FREED] * (held and freed)
    rounds += [_Round.FINAL]
    starts = scattered(FixedTaps(whole=held, delay=0), first, len(rounds), problem.key)
    starts = starts.at[:2].set(decorrelated(plan, problem, first, held))
    # Schwarz's criterion, doubled since the sources' spectra are estimated too.
    price_of_freedom = 2 * (plan.taps - 1) * jnp.log(count) / count

    def compete(leader: _Entry, kind: Array, start: Array) -> _Entry:
        final = kind == _Round.FINAL
        inherits = (kind == _Round.REPAIRED) | (kind >= _Round.FREED)
        start = jnp.where(inherits, leader.fitted.filters, start)
        start = jnp.where(kind == _Round.BY_FREQUENCY, first, start)
        if freed:
            start = jax.lax.cond(
                _is_by_frequency(kind), lambda w: by_frequency(likelihood, w), lambda w: w, start
            )
        free = _is_by_frequency(kind) | (kind == _Round.FREED) | (not held)
        diagonal = jnp.where(final, leader.fitted.diagonal, ~free)
        end, history = refine(
            unit_rows(start),
            bases[diagonal.astype(int)],
            tolerance=jnp.where(final, tolerance, _TRIAL_TOLERANCE),
            patience=jnp.where(final, plan.iterations, min(_TRIAL_ITERATIONS, plan.iterations)),
        )
        score = end.cost + price_of_freedom * ~diagonal
        score += (kind == _Round.RANDOM) * _LUCK / (count * channels)
        entry = _Entry(_Fitted(end.filters, end.shapes, diagonal), score, history)
        return either(final | (score < leader.score), entry, leader)

    def visit(leader: _Entry, turn: tuple[Array, Array]) -> tuple[_Entry, None]:
        useless = likelihood.steady & _is_by_frequency(turn[0])  # there are no envelopes to go by
        return jax.lax.cond(useless, lambda same, *_: same, compete, leader, *turn), None

    unrun = History(jnp.zeros(plan.iterations, first.dtype), jnp.array(0), jnp.array(False))
    flat = jnp.ones_like(likelihood.products[:, :channels])
    nobody = _Entry(
        _Fitted(first, flat, jnp.array(not freed)), jnp.array(jnp.inf, first.dtype), unrun
    )
    winner = jax.lax.scan(visit, nobody, (jnp.array(rounds), starts))[0]
    return winner.fitted, winner.history


def _is_by_frequency(kind: Array) -> Array:
    return (kind == _Round.BY_FREQUENCY) | (kind == _Round.REPAIRED)
