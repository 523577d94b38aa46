"""Estimates of the entropy of standardised signals, in nats and in time linear in their length."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

GAUSSIAN_ENTROPY = (1 + math.log(2 * math.pi)) / 2
# Of the squared skewness and excess kurtosis in the Edgeworth expansion of the negentropy.
CUMULANT_WEIGHTS = (1 / 12, 1 / 48)

_BINS = 256
# Samples are squeezed into plus or minus this, which also widens the kernel in the tails.
_REACH = 4
_SPACING = 2 * _REACH / (_BINS - 3)
_BANDWIDTHS = 0.02 * 2.0 ** np.arange(6)
_CAUTION = 4


class Histogram(NamedTuple):
    """All that the kernel estimate needs of `(signals, samples)`. It adds over samples."""

    counts: Array  # (signals, bins)
    stretch: Array  # (signals,): the entropy that squeezing took away


class Smoothing(NamedTuple):
    """Gaussian kernels of several bandwidths over the bins."""

    kernels: Array  # (from bin, bandwidths, to bin)
    peaks: Array  # (bandwidths, bins): what a sample adds to the density at its own place

    def for_slopes(self) -> "Smoothing":
        """Lean to wider kernels, since a density's slope is noisier than the density."""
        return self._replace(peaks=_CAUTION * self.peaks)

    @classmethod
    def standard(cls) -> "Smoothing":
        """Make them, once for a fit."""
        places = _SPACING * jnp.arange(_BINS, dtype=float)
        distances = (places - places[:, None])[:, None] / _BANDWIDTHS[:, None]
        kernels = jax.nn.softmax(-jnp.minimum(distances**2 / 2, 50))
        # Binning blurs a sample on the way in and on the way out, each by a quarter of a bin².
        blur = _BANDWIDTHS / np.sqrt(_BANDWIDTHS**2 + _SPACING**2 / 2)
        return cls(kernels, kernels.max(-1).T * blur[:, None])


def histogram(signals: Array, kept: Array) -> Histogram:
    """Share each `kept` sample of `(signals, samples)` among three bins, smoothly."""
    squeeze = 1 + (signals / _REACH) ** 2
    position = (signals * jax.lax.rsqrt(squeeze) + _REACH) / _SPACING + 1
    nearest = jnp.clip(jnp.round(position), 1, _BINS - 2)
    offset = position - nearest
    index = nearest.astype(int) + _BINS * jnp.arange(len(signals))[:, None]
    # A quadratic B-spline's weights are polynomials of the offset, so its powers are summed first.
    powers = jnp.stack([kept + 0 * offset, kept * offset, kept * offset * offset], -1)
    sums = jnp.zeros((len(signals) * _BINS, 3), signals.dtype)
    sums = sums.at[index].add(powers, mode="promise_in_bounds")
    total, first, second = sums.reshape(len(signals), _BINS, 3).transpose(2, 0, 1)
    side = total / 8 + second / 2
    counts = jnp.roll(side - first / 2, -1, 1) + jnp.roll(side + first / 2, 1, 1) + total - 2 * side
    return Histogram(counts, 1.5 * (kept * jnp.log(squeeze)).sum(1))


def binned_entropy(shares: Histogram, samples: Array, smoothing: Smoothing) -> Array:
    """Each signal's entropy, `(signals,)`, from its histogram divided by the number of `samples`.

    It is the mean surprise of the samples under their own kernel density estimate, corrected to
    first order for each one's part in it. That lets every signal take its best bandwidth.
    """
    densities = jnp.tensordot(shares.counts, smoothing.kernels, 1) + 1e-3 / (samples * _BINS)
    surprise = smoothing.peaks / (samples * densities) - jnp.log(densities / _SPACING)
    by_bandwidth = (shares.counts[:, None] * surprise).sum(-1)
    # A soft choice keeps the estimate smooth, and errs by under 8 / samples.
    sharpness = jnp.minimum(samples / 4, 2500)
    return shares.stretch - jax.nn.logsumexp(-sharpness * by_bandwidth, axis=1) / sharpness


def kernel_negentropy(signals: Array) -> Array:
    """The negentropies of standardised `(signals, samples)`, by `binned_entropy`."""
    samples = jnp.asarray(signals.shape[1], signals.dtype)
    bins = histogram(signals, jnp.ones_like(signals[0]))
    shares = Histogram(bins.counts / samples, bins.stretch / samples)
    return GAUSSIAN_ENTROPY - binned_entropy(shares, samples, Smoothing.standard())


def cumulant_negentropy(signals: Array) -> Array:
    """Comon, "Independent component analysis, a new concept?", Signal Processing, 1994."""
    skew, kurtosis = (signals**3).mean(1), (signals**4).mean(1) - 3
    return CUMULANT_WEIGHTS[0] * skew**2 + CUMULANT_WEIGHTS[1] * kurtosis**2


def hyvarinen_negentropy(signals: Array) -> Array:
    """Hyvärinen, "New approximations of differential entropy", NIPS 1997, with bounded terms."""
    bell = jnp.exp(-signals * signals / 2)
    odd, even = (signals * bell).mean(1), bell.mean(1) - math.sqrt(0.5)
    return 36 / (8 * math.sqrt(3) - 9) * odd**2 + 24 / (16 * math.sqrt(3) - 27) * even**2
