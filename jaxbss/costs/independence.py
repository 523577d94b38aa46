"""Costs of an unmixing matrix that are means over the samples of white signals."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.contrasts import Contrast
from jaxbss.costs.estimators import (
    CUMULANT_WEIGHTS,
    Histogram,
    Smoothing,
    binned_entropy,
    histogram,
)
from jaxbss.costs.relative import Local, White, log_volume
from jaxbss.dsp.chunks import products
from jaxbss.dsp.matrices import times
from jaxbss.errors import InputError

# Half the log ratio of the two extended densities' normalising constants, for log cosh.
_EVEN_ODDS = 0.39970


def contrast_means(
    contrast: Contrast, white: White, rows: Array, pairwise: bool = False
) -> tuple[Array, Array, Array, Array | None]:
    """Means for the outputs of `rows`: of the contrast, its score times each signal, and its slope.

    If `pairwise`, also of the slope's drop times each squared output.
    """
    time = 1 if white.columns is None else 0

    def sums(signals: Array, *_: Array) -> tuple[Array, Array, Array, Array | None]:
        outputs = rows @ signals if time else signals @ rows.T
        value, score, drop = contrast.terms(outputs)
        pairs = products(drop, outputs * outputs, time) if pairwise else None
        return value.sum(time), products(score, signals, time), drop.sum(time), pairs

    if white.columns is None:
        values, moments, drops, pairs = white.mean(sums)
    else:
        values, moments, drops, pairs = jax.tree.map(
            lambda total: total / white.samples, sums(white.columns)
        )
    return values, moments, contrast.slope - drops, pairs


def likelihood(
    contrast: Contrast,
    white: White,
    unmixing: Array,
    *,
    extended: bool,
    orthogonal: bool,
    pairwise: bool,
) -> Local:
    """The negative log-likelihood per sample of sources with the density `exp(-contrast)`.

    `extended` gives each source the better of `exp(-y²/2 ∓ contrast)`, as in Lee, Girolami and
    Sejnowski, Neural Computation, 1999. `pairwise` measures the curvature of each pair of outputs,
    where otherwise they are taken to be independent.
    """
    values, moments, slopes, pairs = contrast_means(contrast, white, unmixing, pairwise)
    moments, covariance = times(moments, unmixing.T), times(unmixing, unmixing.T)
    variances = jnp.diagonal(covariance)
    curvature = slopes[:, None] * variances if pairs is None else contrast.slope * variances - pairs
    signs = jnp.ones_like(values)
    if extended:
        signs = jnp.where(slopes * variances < jnp.diagonal(moments), -signs, signs)
    terms, rest = values - contrast.gaussian, jnp.zeros_like(values[0])
    gradient, curvature = signs[:, None] * moments, signs[:, None] * curvature
    if orthogonal:
        return Local(terms, signs, rest, gradient, curvature)
    if extended:
        terms = values - _EVEN_ODDS
        rest, gradient, curvature = (
            variances.sum() / 2,
            gradient + covariance,
            curvature + variances,
        )
    unit = jnp.eye(len(unmixing), dtype=unmixing.dtype)
    return Local(terms, signs, rest - log_volume(unmixing), gradient - unit, curvature)


def supplied(cost: Callable[[Array], Array], white: White, unmixing: Array) -> Local:
    """A user's `cost` of the outputs at unit variance, less the log-determinant that gives them."""

    def total(matrix: Array) -> Array:
        rows = matrix / jnp.linalg.norm(matrix, axis=1, keepdims=True)
        value = jnp.asarray(cost((rows @ white.signals).T))
        if value.shape:
            raise InputError(f"cost must return one number, not an array of shape {value.shape}.")
        return value.astype(rows.dtype) - log_volume(rows)

    value, gradient = jax.value_and_grad(total)(unmixing)
    return Local.plain(value, times(gradient, unmixing.T), jnp.full_like(gradient, 2))


def cumulant_contrast(white: White, rotation: Array) -> Local:
    """Less the summed negentropies of the outputs, by their third and fourth cumulants."""

    def sums(signals: Array, _: Array) -> tuple[Array, Array]:
        outputs = rotation @ signals
        squares = outputs * outputs
        return products(squares, signals), products(squares * outputs, signals)

    third, fourth = (moments @ rotation.T for moments in white.mean(sums))
    fourth -= 3 * jnp.eye(len(rotation), dtype=rotation.dtype)
    (by_skew, by_kurtosis), skew, kurtosis = CUMULANT_WEIGHTS, jnp.diag(third), jnp.diag(fourth)
    gradient = 6 * by_skew * skew[:, None] * third + 8 * by_kurtosis * kurtosis[:, None] * fourth
    cost = (by_skew * skew**2 + by_kurtosis * kurtosis**2).sum()
    return Local.plain(-cost, -gradient, jnp.zeros_like(gradient))


def entropies(white: White, smoothing: Smoothing, rows: Array) -> Array:
    """The `binned_entropy` of the output of each of `rows`, which have unit length."""
    return binned_entropy(_bins(white, rows), white.samples, smoothing)


def _bins(white: White, rows: Array) -> Histogram:
    return white.mean(lambda signals, kept: histogram(rows @ signals, kept))


def kernel_information(data: tuple[White, Smoothing], unmixing: Array) -> Local:
    """The outputs' mutual information by `binned_entropy`, up to a constant."""
    white, smoothing = data
    norms = jnp.linalg.norm(unmixing, axis=1)
    rows = unmixing / norms[:, None]
    bins = _bins(white, rows)
    cost, slopes = jax.value_and_grad(lambda b: binned_entropy(b, white.samples, smoothing).sum())(
        bins
    )

    def sums(signals: Array, kept: Array) -> tuple[Array, Array]:
        (score,) = jax.vjp(lambda y: histogram(y, kept), rows @ signals)[1](slopes)
        return products(score, signals), (score * score).sum(1)

    moments, information = white.mean(sums)
    # The entropy is of rows at unit length, so it has no slope along them.
    moments += (1 - (moments * rows).sum(1, keepdims=True)) * rows
    gradient = (moments / norms[:, None]) @ unmixing.T - jnp.eye(len(rows), dtype=rows.dtype)
    curvature = jnp.maximum(information, 1)[:, None] * (norms / norms[:, None]) ** 2
    return Local.plain(cost - log_volume(rows), gradient, curvature)
