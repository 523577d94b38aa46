"""BSS Eval's source-to-distortion, -interference and -artefact ratios."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import small
from jaxbss.dsp.sums import add
from jaxbss.errors import InputError
from jaxbss.metrics.pairing import best_pairing, checked_signals, decibels
from jaxbss.solvers.loop import iterate

MOST_COEFFICIENTS = 16_384


class BSSEval(NamedTuple):
    """Ratios in dB for each reference, and the index of the estimate paired with it."""

    sdr: Array
    sir: Array
    sar: Array
    pairing: Array


def bss_eval(references: Any, estimates: Any, taps: int = 512, *, paired: bool = False) -> BSSEval:
    """Score `(samples, signals)` estimates, forgiving a filter of `taps` taps on each reference.

    The pairing maximises the mean SIR, as in `mir_eval.separation.bss_eval_sources`, unless the
    estimates are already `paired` with the references in order.
    Vincent et al., "Performance measurement in blind audio source separation", IEEE TASLP 2006.
    """
    references, estimates = checked_signals(references, estimates)
    sources, samples = references.shape
    most = min(MOST_COEFFICIENTS, samples) // sources
    if not isinstance(taps, int) or not 1 <= taps <= most:
        raise InputError(
            f"With {sources} references of {samples} samples, taps must be a whole number from 1 "
            f"to {most}, not {taps!r}."
        )
    return _evaluate(references, estimates, taps, paired)


@functools.partial(jax.jit, static_argnames=("taps", "paired"))
@jax.default_matmul_precision("highest")
def _evaluate(references: Array, estimates: Array, taps: int, paired: bool) -> BSSEval:
    size = 2 ** (references.shape[1] + taps).bit_length()
    references, estimates = (_spectra(signals, size) for signals in (references, estimates))
    joint = _project(references, estimates, taps)
    own = jax.lax.map(lambda reference: _project(reference[None], estimates, taps), references)

    total = _energy(estimates)
    distortion, artefacts = _energy(estimates - own), _energy(estimates - joint)
    # The filters are held fixed, which gives exact gradients only for the energies that they
    # minimise. Differences of those would round badly, so they supply just the gradient.
    target = _with_gradient_of(_energy(own), total - distortion)
    explained = _with_gradient_of(_energy(joint), total - artefacts)
    interference = _with_gradient_of(_energy(joint - own), distortion - artefacts)

    sir = decibels(target, interference)
    pairing = jnp.arange(len(sir)) if paired else best_pairing(sir)
    pairs = (jnp.arange(len(references)), pairing)
    sar = decibels(explained, artefacts)[pairing]
    return BSSEval(decibels(target, distortion)[pairs], sir[pairs], sar, pairing)


def _spectra(signals: Array, size: int) -> Array:
    return jnp.fft.rfft(signals * jax.lax.rsqrt((signals**2).sum(1, keepdims=True) + 1e-15), size)


def _energy(spectra: Array) -> Array:
    """The signals' energies, by Parseval's theorem."""
    powers = small.power(spectra)
    return (powers.sum(-1) - (powers[..., 0] + powers[..., -1]) / 2) / (powers.shape[-1] - 1)


def _with_gradient_of(value: Array, twin: Array) -> Array:
    return jax.lax.stop_gradient(value) + (twin - jax.lax.stop_gradient(twin))


def _filter(references: Array, filters: Array) -> Array:
    """Sum `(sources, bins)` through `(estimates, sources, taps)` into `(estimates, bins)`."""
    responses = jnp.fft.rfft(filters, 2 * (references.shape[1] - 1))
    return add(responses[:, i] * reference for i, reference in enumerate(references))


def _correlate(references: Array, spectra: Array, taps: int) -> Array:
    """The adjoint of `_filter`."""
    return jnp.fft.irfft(spectra[:, None] * references.conj())[..., :taps]


class _Search(NamedTuple):
    filters: Array
    residual: Array
    direction: Array
    slope: Array


def _project(references: Array, estimates: Array, taps: int) -> Array:
    """The spectra of the filtered references that are nearest to each estimate.

    Audio's Gram matrix is too ill-conditioned to solve in float32. It only preconditions conjugate
    gradients on the signals themselves, which have the root of its condition number.
    """
    fixed, targets = jax.lax.stop_gradient((references, estimates))
    sources, lags = len(fixed), jnp.arange(taps)
    correlations = jnp.fft.irfft(fixed[:, None].conj() * fixed)
    gram = correlations[:, :, lags[:, None] - lags].swapaxes(1, 2).reshape(sources * taps, -1)
    loading = 4 * jnp.finfo(gram.dtype).eps * (jnp.abs(gram).sum(1).max() + 1)
    factor = jnp.linalg.cholesky(gram + loading * jnp.eye(len(gram)))
    filters = jnp.zeros((len(targets), sources, taps), gram.dtype)
    start = _Search(filters, targets, filters, jnp.ones(len(targets), gram.dtype))
    end, _ = iterate(
        functools.partial(_descend, fixed, factor), start, iterations=1000, tolerance=1e-6
    )
    return _filter(references, jax.lax.stop_gradient(end.filters))


def _descend(references: Array, factor: Array, search: _Search) -> tuple[_Search, Array]:
    gradient = _correlate(references, search.residual, search.filters.shape[-1])
    flat = gradient.reshape(len(gradient), -1)
    scaled = jax.scipy.linalg.cho_solve((factor, True), flat.T).T.reshape(gradient.shape)
    slope = (gradient * scaled).sum((1, 2)) + 1e-30
    direction = scaled + (slope / search.slope)[:, None, None] * search.direction
    change = _filter(references, direction)
    length = (gradient * direction).sum((1, 2)) / (_energy(change) + 1e-30)
    residual = search.residual - length[:, None] * change
    search = _Search(search.filters + length[:, None, None] * direction, residual, direction, slope)
    return search, jnp.log(_energy(residual) + 1e-13).sum()
