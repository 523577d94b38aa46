"""Notice when one real matrix separates a recording, as it does a panned one.

A matrix per bin would then only add errors of its own.
"""

import dataclasses
import functools

import jax.numpy as jnp
from jax import Array

from jaxbss.dsp.observations import DITHER
from jaxbss.dsp.sensors import blocks_of
from jaxbss.separators.spectral import SpectralSeparator
from jaxbss.solvers.loop import iterate
from jaxbss.solvers.spatial import Demixing, SpatialUpdate

_ITERATIONS = 30
# The proof: every output is this far below the others in at least this share of the blocks.
_DEPTH, _SHARE = 3e-3, 0.015


def fit_matrix(
    signals: Array, kept: Array, block: int, update: SpatialUpdate
) -> tuple[Demixing, Array]:
    """The matrix for `(channels, samples)`, as a single bin, and whether it suffices.

    It maximises the likelihood of sources with a variance per block (Pham and Cardoso, 2001). If
    each output then falls silent while others sound, there is no crosstalk left to remove.
    """
    blocks, shares = blocks_of(signals, kept, block)
    covariances = jnp.einsum("ibt,jbt->ijb", blocks, blocks)
    unit = jnp.eye(len(signals), dtype=signals.dtype)[..., None]
    covariances = covariances / (jnp.trace(covariances) @ shares + DITHER) + DITHER * unit
    step = functools.partial(_reweigh, update, covariances, shares)
    demixing, _ = iterate(step, Demixing.of(unit), iterations=_ITERATIONS, tolerance=0)
    levels = _levels(demixing, covariances)
    levels /= (levels @ shares + DITHER)[:, None]
    silent = (levels < _DEPTH * levels.sum(0)).astype(shares.dtype)
    return demixing, (silent @ shares > jnp.maximum(_SHARE, 2.5 * shares.max())).all()


def prefer_matrix(view: SpectralSeparator, matrix: Demixing, suffices: Array) -> SpectralSeparator:
    """`view`, with `matrix` in every bin if that `suffices`."""
    return dataclasses.replace(
        view,
        unmixing=jnp.where(suffices, matrix.unmixing, view.unmixing),
        mixing=jnp.where(suffices, matrix.mixing, view.mixing),
        gains=jnp.where(suffices, jnp.eye(len(view.gains), dtype=view.gains.dtype), view.gains),
    )


def _levels(demixing: Demixing, covariances: Array) -> Array:
    rows = demixing.unmixing[..., 0]
    return jnp.einsum("ki,ijb,kj->kb", rows, covariances, rows)


def _reweigh(
    update: SpatialUpdate, covariances: Array, shares: Array, demixing: Demixing
) -> tuple[Demixing, Array]:
    levels = _levels(demixing, covariances)
    cost = (jnp.log(levels) @ shares).sum() - demixing.log_determinant[0]
    weighted = jnp.einsum("ijb,kb->kij", covariances, shares / levels)
    return update(demixing, weighted[..., None]), cost
