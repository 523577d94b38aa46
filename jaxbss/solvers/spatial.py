"""Updates of an unmixing matrix per bin, given each output's weighted covariance.

Each maps `unmixing` `(outputs, channels, bins)` and `covariances` `(outputs, channels, channels,
bins)` to an unmixing with a lower `Σₖ wₖᴴ Vₖ wₖ - log|det W|²`, where row `k` of `W` is `wₖᴴ`.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import small


class Demixing(NamedTuple):
    """A square matrix per bin, with its inverse and `log|det|²`, which updates keep in step."""

    unmixing: Array  # (outputs, channels, bins)
    mixing: Array  # (channels, outputs, bins)
    log_determinant: Array  # (bins,)

    @classmethod
    def of(cls, unmixing: Array) -> "Demixing":
        """Complete an unmixing matrix."""
        return cls(unmixing, *small.invert(unmixing))


SpatialUpdate = Callable[[Demixing, Array], Demixing]


def iterative_projection(demixing: Demixing, covariances: Array) -> Demixing:
    """Give each row in turn its best value (Ono, 2011)."""
    index = jnp.arange(len(covariances))[:, None]
    whiteners = small.whitener(covariances)

    def project(k: int, demixing: Demixing) -> Demixing:
        unmixing, mixing, log_determinant = demixing
        whitener, column = small.pick(whiteners, k, 0)[0], small.pick(mixing, k, 1)
        direction = small.matmul(whitener, column)[:, 0]
        gain = small.squared_norm(direction)
        scale = jax.lax.rsqrt(gain)
        row = small.matmul((direction.conj() * scale)[None], whitener)
        # One row changed, so the inverse changes by rank one.
        return Demixing(
            jax.lax.dynamic_update_index_in_dim(unmixing, row, k, 0),
            mixing - column * scale * (small.matmul(row, mixing) - (index == k)),
            log_determinant + jnp.log(gain),
        )

    return small.sweep(len(covariances), project, demixing)


def iterative_source_steering(demixing: Demixing, covariances: Array) -> Demixing:
    """Subtract the best multiple of each output from every other (Scheibler and Ono, 2020)."""
    index = jnp.arange(len(covariances))[:, None]
    least = small.ROUNDING * small.trace(covariances)

    def steer(k: int, demixing: Demixing) -> Demixing:
        unmixing, mixing, log_determinant = demixing
        row = small.pick(unmixing, k, 0)
        weighted = small.matvec(covariances, row.conj())
        energy = jnp.maximum(small.dot(row, weighted).real, least * small.squared_norm(row))
        own, leak = small.pick(energy, k, 0), small.dot(unmixing, weighted) * (1 / energy)
        step = jnp.where(index == k, 1 - jax.lax.rsqrt(own), leak)
        column = small.matvec(mixing, jnp.where(index == k, 1, leak)) * jnp.sqrt(own)
        return Demixing(
            unmixing - step[:, None] * row,
            jax.lax.dynamic_update_index_in_dim(mixing, column, k, 1),
            log_determinant - jnp.log(own[0]),
        )

    return small.sweep(len(covariances), steer, demixing)


def exact_pair(demixing: Demixing, covariances: Array) -> Demixing:
    """The minimum for two channels: a generalised eigenproblem in closed form (Ono, 2012)."""
    del demixing
    first, second = covariances * (1 / small.trace(covariances))[:, None, None]
    whitener = small.whitener(first + second)
    contrast = small.matmul(small.matmul(whitener, first - second), small.adjoint(whitener))
    gap, coupling = (contrast[1, 1] - contrast[0, 0]).real / 2, contrast[0, 1]
    # Of the two forms of the eigenvectors, take the one that does not cancel.
    large = jnp.abs(gap) + jnp.sqrt(gap**2 + small.power(coupling) + 1e-12)
    coupling = jnp.where(gap >= 0, coupling, -coupling)
    rotation = jnp.stack([jnp.stack([large, -coupling]), jnp.stack([coupling.conj(), large])])
    rows = small.matmul(jnp.where(gap >= 0, rotation, rotation[::-1]), whitener)
    energy = small.dot(rows, small.matvec(covariances, rows.conj())).real
    least = small.ROUNDING * small.trace(covariances) * small.squared_norm(rows)
    return Demixing.of(rows * jax.lax.rsqrt(jnp.maximum(energy, least))[:, None])


UPDATES: dict[str, SpatialUpdate] = {
    "ip": iterative_projection,
    "iss": iterative_source_steering,
    "exact": exact_pair,
}
