"""Separate each frequency on its own, in one order: a start for FIR methods.

From the identity, filters give each band to the output whose channel is nearest to it. Where a
cross path is the stronger, that is the wrong output, and no descent can swap it back.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.block_likelihood import BlockLikelihood
from jaxbss.dsp import fir, small
from jaxbss.methods.filters import unit_rows
from jaxbss.solvers.damping import damped_step
from jaxbss.solvers.spatial import UPDATES, Demixing

_SWEEPS, _REFITS = 20, 8
_INERTIA = 0.03


def follow_envelopes(
    likelihood: BlockLikelihood, filters: Array, quiet: float | Array = 0.1
) -> tuple[Demixing, Array]:
    """AuxIVA on the blocks' whitened spectra, from the outputs of `filters`.

    Bins below `quiet` times the mean power count for less in an envelope. Also gives each output's
    weighted covariance, `(outputs, channels, channels, bins)`.
    """
    update = UPDATES["exact" if len(filters) == 2 else "ip"]
    level = small.squared_norm(likelihood.colouring).sum(0)
    bins = level / (level + quiet * level.mean())

    def sweep(_: int, state: tuple[Demixing, Array]) -> tuple[Demixing, Array]:
        rows = state[0].unmixing
        # The spectra are white, so a row's norm is its output's mean power.
        weights = bins / bins.sum() / (small.squared_norm(rows) + 1e-20)
        weighted = likelihood.covariances(1 / likelihood.envelopes(rows, weights))
        return update(state[0], weighted), weighted

    rows = likelihood.unmixing(filters)
    rows *= jax.lax.rsqrt(small.squared_norm(rows) + 1e-20)[:, None]
    start = Demixing.of(rows), jnp.zeros((len(rows), *rows.shape), rows.dtype)
    return jax.lax.fori_loop(0, _SWEEPS, sweep, start)


def responses_of(likelihood: BlockLikelihood, demixing: Demixing) -> Demixing:
    """The `demixing` of whitened spectra, as one of the channels themselves."""
    mixing = small.matmul(likelihood.colouring, demixing.mixing)
    unmixing, log_volume = small.invert(mixing)
    return Demixing(unmixing, mixing, -log_volume)


def fit_filters(likelihood: BlockLikelihood, weighted: Array, filters: Array) -> Array:
    """Causal filters like `filters` that separate as `follow_envelopes`' covariances ask."""
    weighted *= (1 / small.trace(weighted))[:, None, None]
    return jax.lax.fori_loop(
        0, _REFITS, lambda i, w: _quietest(likelihood, weighted, w, 0.3**i), filters
    )


def _quietest(
    likelihood: BlockLikelihood, weighted: Array, filters: Array, softness: Array
) -> Array:
    """Move each row towards the least `Σ log(w V wᴴ / w wᴴ + softness)` over the bins.

    The logarithm lets it ignore bins in which the outputs are swapped. Rows are drawn towards a
    flat response, or their spare taps would dig notches.
    """
    colouring, unmixing = likelihood.colouring, likelihood.unmixing(filters)
    taps, rows = filters.shape[-1], fir.response(filters, likelihood.window)
    norms, gains = (small.squared_norm(w) + 1e-20 for w in (rows, unmixing))
    leaks = small.dot(unmixing, small.matvec(weighted, unmixing.conj())).real + softness * gains
    curvature = small.matmul(small.matmul(colouring, weighted), small.adjoint(colouring))
    curvature = curvature * (norms / leaks)[:, None, None] + _INERTIA * small.identity(curvature)
    curvature = fir.lags_of(curvature, 1 - taps, 2 * taps - 1)
    pull = rows * (norms**-0.25)[:, None]

    def solve(row: tuple[Array, Array]) -> Array:
        matrix = fir.block_toeplitz(row[0], taps)
        return damped_step(-row[1].ravel(), matrix, 1e-5 * jnp.diag(jnp.diag(matrix)))[0]

    rows = jax.lax.map(solve, (curvature, fir.lags_of(pull, 0, taps)))
    return unit_rows(rows.reshape(filters.shape))
