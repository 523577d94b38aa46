"""Filters for the likelihood to start from."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.block_likelihood import BlockLikelihood
from jaxbss.costs.decorrelation import Correlations
from jaxbss.costs.statistics import Sums
from jaxbss.dsp.correlations import prewhitened
from jaxbss.methods.convolutive import Problem
from jaxbss.methods.decorrelation.least_squares import Plan
from jaxbss.methods.envelopes import fit_filters, follow_envelopes
from jaxbss.solvers.constraints import FixedTaps
from jaxbss.solvers.squares import SOLVERS, Objective, descend

_ITERATIONS, _TOLERANCE = 60, 1e-5
_BLOCKS = 16


def decorrelated(plan: Plan, problem: Problem, first: Array, held: bool) -> Array:
    """Minima of the thesis's cost and of the prewhitened one, `(2, channels, channels, taps)`."""
    signals, kept, reach = problem.signals, problem.kept, plan.lags + plan.taps - 1
    constraint = FixedTaps(whole=held, delay=0)

    def solve(by_lag: Array) -> Array:
        correlations = Correlations.of(by_lag, plan.taps, plan.lags)
        objective = Objective(correlations=correlations, constraint=constraint)
        return descend(
            SOLVERS["bfgs"], objective, first, iterations=_ITERATIONS, tolerance=_TOLERANCE
        )[0]

    sums = Sums.of(prewhitened(signals, kept), kept, reach, min(_BLOCKS, plan.blocks))
    changing = sums.biased() / sums.powers()
    # Padded with empty blocks, so that one compiled solver serves both.
    steady = jnp.zeros_like(changing).at[:1].set(Sums.of(signals, kept, reach).unbiased())
    return jax.lax.map(solve, jnp.stack([steady, changing]))


def by_frequency(likelihood: BlockLikelihood, filters: Array) -> Array:
    """Filters like `filters`, fitted to the separation that `follow_envelopes` finds from them."""
    return fit_filters(likelihood, follow_envelopes(likelihood, filters)[1], filters)
