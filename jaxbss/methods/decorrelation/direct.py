"""The thesis's solvers on correlations that are already computed."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.decorrelation import Correlations, check_filters
from jaxbss.dsp import fir
from jaxbss.errors import InputError
from jaxbss.methods.decorrelation.least_squares import constraint_named, usual_choices
from jaxbss.methods.decorrelation.method import Decorrelation
from jaxbss.solvers.loop import History
from jaxbss.solvers.squares import Objective, optimum, solver_for

_DEFAULT = Decorrelation()


def decorrelate(
    correlations: Correlations,
    initial: Any = None,
    *,
    constraint: str | None = None,
    solver: Any = None,
    iterations: int = _DEFAULT.iterations,
    tolerance: float | Array = _DEFAULT.tolerance,
) -> tuple[Array, History]:
    """Minimise `costs.cross_correlation`, with none of the checks or rescaling of `separate`.

    It can be traced, so `vmap` fits many recordings or starts at once. Chapters 4 to 6 of the
    thesis (see docs/decorrelation.md).

    Args:
        correlations: From `costs.correlations`.
        initial: `(channels, channels, taps)` to start from. Left out, the identity.
        constraint, solver, iterations, tolerance: As the settings of `Decorrelation`.

    Returns:
        The filters `(channels, channels, taps)`, and the `costs`, `iterations` and `converged`.
    """
    check_filters(correlations, initial)
    channels = correlations.spectra.shape[1]
    if initial is not None and not len(initial) == channels > 1:
        raise InputError(f"initial must have a row for each of the {channels} channels.")
    settings = _DEFAULT.with_settings(
        constraint=constraint, solver=solver, iterations=iterations, tolerance=tolerance
    )
    return _solve(settings, correlations, initial)


@jax.jit
@jax.default_matmul_precision("highest")
def _solve(
    settings: Decorrelation, correlations: Correlations, initial: Array | None
) -> tuple[Array, History]:
    mean, taps = correlations.spectra.mean(0), correlations.taps
    name, solver = usual_choices(settings.constraint, settings.solver, len(mean))
    by_lag = fir.lags_of(mean, 1 - taps, 2 * taps - 1)
    first = fir.identity(len(mean), taps, by_lag) if initial is None else initial
    first = jnp.pad(jnp.asarray(first, by_lag.dtype), ((0, 0), (0, 0), (0, taps - first.shape[2])))
    # At unit power, so that the cost's fourth powers neither over- nor underflow.
    level = jax.lax.stop_gradient(jnp.abs(by_lag).max())
    level = jnp.where(level > 0, level, 1)
    unit = level**0.5 if name == "power" else 1.0
    objective = Objective(
        correlations=correlations.scaled(1 / level),
        constraint=constraint_named(name, by_lag / level, taps),
    )
    filters, history = optimum(
        solver_for(solver),
        objective,
        first,
        iterations=settings.iterations,
        tolerance=settings.tolerance,
    )
    return filters / unit, history._replace(costs=history.costs * (level / unit**2) ** 2)
