"""A recording reduced once to what every spectral iteration needs."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.autodiff import Moving, with_adjoint
from jaxbss.dsp import small
from jaxbss.dsp.kernel import apart, kernel
from jaxbss.dsp.stft import SQUARED_WINDOW_MEAN, frame_count, stft
from jaxbss.dsp.sums import add, contract, lanes
from jaxbss.pytree import pytree

# Fits see the whitened data as if white noise of this power were added. That one floor bounds every
# variance and condition number, follows the data's scale, and leaves the cost a true likelihood.
DITHER = 1e-5
_LOADING = 1e-6  # of a covariance's trace, to keep it positive definite in float32
_SILENCE = 1e-10  # a power ratio
# From this many channels, a matrix product per bin is the fastest way to covariances on a CPU.
_MANY_CHANNELS = 6


@pytree
class Support:
    """How much each bin `(bins,)` and frame `(frames,)` counts in a fit. Each sums to one."""

    bins: Array
    frames: Array

    def over_bins(self, values: Array) -> Array:
        """Average `(bins, outputs, frames)` over bins."""
        # Two rows, because XLA runs a vector-matrix product on one thread.
        return jnp.tensordot(jnp.stack([self.bins, self.bins]), values, 1).mean(0)

    def over_frames(self, values: Array) -> Array:
        """Average over the last axis, which is the frames."""
        return values @ self.frames


def audible_frames(powers: Array) -> Array:
    """Equal shares `(frames,)` for the frames of `(bins, channels, frames)` that are not silent.

    Padding, masked stretches and digital silence get none, so they do not change a fit.
    """
    # An offset turns silence into a constant, which reaches only the first two bins.
    energy = jnp.tensordot((jnp.arange(len(powers)) >= 2).astype(powers.dtype), powers, 1).sum(0)
    audible = (energy >= _SILENCE * energy.max()).astype(powers.dtype)
    return audible / audible.sum()


def measure_support(powers: Array) -> Support:
    """Find the bins and frames of `(bins, channels, frames)` that say something about sources.

    Bins quieter than average count by their power. Whitening would otherwise let noise, all
    that a band-limited recording has in most of its bins, drown the sources' envelopes.
    """
    frames = audible_frames(powers)
    level = (powers @ frames).mean(1) + _SILENCE
    bins = level / (level + level.mean())
    return Support(bins=bins / bins.sum(), frames=frames)


@kernel
def _bins_first(array: Array) -> Array:
    return jnp.moveaxis(array, -1, 0)


@kernel
def _bins_last(array: Array) -> Array:
    return jnp.moveaxis(array, 0, -1)


def transform(matrices: Array, spectra: Array) -> Array:
    """Multiply `(bins, channels, frames)` by a matrix per bin, `(outputs, channels, bins)`."""
    return contract("boc,bct->bot", _bins_first(matrices), spectra)


@apart
def _powers(by_bin: Array, spectra: Array, noise: Array, weights: Array) -> Array:
    outputs = add(by_bin[:, :, m, None] * spectra[:, None, m] for m in range(spectra.shape[1]))
    return (small.power(outputs) + noise[..., None]) * weights**2


@kernel
def _by_output(powers: Array, means: Array, silent: Array) -> Array:
    return powers.swapaxes(0, 1) + means[..., None] * silent


def _packed(left: Array, right: Array, noise: Array | float, share: Array | float) -> Array:
    products = left * right.conj()
    return (products.real + products.imag + noise) * share


_outer = kernel(_packed)


@kernel
def _own_outer(spectra: Array, shares: Array) -> Array:
    """One kernel, since XLA would copy the spectra for each of its two views of them."""
    channels = spectra.shape[1]
    noise = DITHER * jnp.eye(channels, dtype=shares.dtype)
    if channels >= _MANY_CHANNELS:
        spectra = spectra.swapaxes(1, 2)
        return _packed(spectra[..., None], spectra[..., None, :], noise, shares[:, None, None])
    return _packed(spectra[:, :, None], spectra[:, None], noise[..., None], shares)


def _pack(spectra: Array, shares: Array) -> Array:
    """Each frame's share of `x xᴴ`, as real numbers: a symmetric plus an antisymmetric matrix."""
    bins, channels, frames = spectra.shape
    shape = (frames, channels**2) if channels >= _MANY_CHANNELS else (channels**2, frames)
    return _own_outer(spectra, shares).reshape(bins, *shape)


@kernel
def unpack(packed: Array) -> Array:
    """Hermitian `(..., size, size, bins)` from the sum of their real and imaginary parts."""
    mirrored = packed.swapaxes(-3, -2)
    return jax.lax.complex((packed + mirrored) / 2, (packed - mirrored) / 2)


@pytree
class Observations:
    """Whitened spectra, with their outer products.

    Attributes:
        spectra: `(bins, channels, frames)`, of unit covariance in every bin.
        products: Each frame's outer product, packed as real numbers.
        whitener: `(channels, channels, bins)`, which made `spectra` from the recording's.
        support: The weights of bins and frames.
    """

    spectra: Array
    products: Array
    whitener: Array
    support: Support

    def powers(self, unmixing: Array, weights: Array | float = 1.0) -> Array:
        """The outputs' powers `(bins, outputs, frames)`, times the squares of `weights`."""
        return _weighted_powers(self, unmixing, jnp.asarray(weights, self.products.dtype))

    def heard_powers(self, unmixing: Array) -> Array:
        """The outputs' powers at the microphones, `(outputs, bins, frames)`.

        They are the mean over the microphones, where white noise of unit variance has power 1.
        A silent frame has the mean of the others.
        """
        bins, channels, _ = self.spectra.shape
        mixing = small.invert(small.matmul(unmixing, self.whitener))[0]
        levels = small.squared_norm(mixing.swapaxes(0, 1))
        levels /= channels * SQUARED_WINDOW_MEAN * 2 * (bins - 1)
        rows = unmixing * jnp.sqrt(levels)[:, None]
        return _by_output(self.powers(rows), small.squared_norm(rows), self.support.frames == 0)

    def quadratic(self, matrices: Array) -> Array:
        """`xᴴ A x` by bin and frame, for positive `(outputs, channels, channels, bins)`."""
        frames, packed = self.support.frames, _bins_first(matrices.real + matrices.imag)
        forms = _linear_in_products(packed.reshape(*packed.shape[:2], -1), self.products)
        # The packed sum cancels, and in a silent frame it is zero.
        floor = DITHER / 2 * small.trace(matrices).T[..., None]
        return jnp.maximum(forms / frames.max(), floor)

    def envelopes(self, unmixing: Array) -> Array:
        """The outputs' powers averaged over bins, `(outputs, frames)`; 1 in silent frames."""
        bins, channels, _ = self.spectra.shape
        audible = self.support.frames > 0
        if channels >= _MANY_CHANNELS:
            return jnp.where(audible, self.support.over_bins(self.powers(unmixing)), 1)
        rows = unmixing.conj()
        packed = _outer(rows[:, :, None], rows[:, None], 0.0, self.support.bins)
        packed = kernel(jnp.matrix_transpose)(packed.reshape(len(rows), channels**2, bins))
        shares = contract("obp,bpt->ot", packed.reshape(len(rows), bins, -1), self.products)
        # The packed sum cancels, so a nearly silent output can round to below its floor.
        floor = DITHER * small.dot(unmixing, rows).real @ self.support.bins
        return jnp.where(audible, jnp.maximum(shares * audible.sum(), floor[:, None] / 2), 1)

    def covariances(self, weights: Array) -> Array:
        """The frames' weighted mean of `x xᴴ`, `(outputs, channels, channels, bins)`.

        `weights` is `(bins, outputs, frames)`, or `(outputs, frames)` if all bins share them.
        """
        bins, channels, _ = self.spectra.shape
        if channels >= _MANY_CHANNELS:
            if weights.ndim == 2:  # by a sum, because XLA also broadcasts on one thread
                weights = kernel(jnp.add)(weights, jnp.zeros((bins, 1, 1), weights.dtype))
            packed = weights @ self.products
        elif weights.ndim == 2:
            packed = contract("bpt,ot->bpo", self.products, weights).swapaxes(1, 2)
        else:
            packed = contract("bot,bpt->bop", weights, self.products)
        packed = _bins_last(packed)
        return unpack(packed.reshape(-1, channels, channels, bins))


def _linear_in_products(packed: Array, products: Array) -> Array:
    if packed.shape[-1] >= _MANY_CHANNELS**2:
        return packed @ products.mT
    return contract("bop,bpt->bot", packed, products)


def _powers_of(observations: Observations, unmixing: Array, weights: Array) -> Array:
    noise = DITHER * small.squared_norm(unmixing)
    return _powers(_bins_first(unmixing), observations.spectra, _bins_first(noise), weights)


def _pull_powers(moving: Moving, arguments: Any, result: Array, cotangent: Array) -> list[Array]:
    """Through the products, in which powers are linear. The spectra then gather no gradient."""
    observations, unmixing, weights = arguments
    frames = observations.support.frames
    pull = _power_slopes(cotangent, weights, (frames > 0) / frames.max())

    def linear(products: Array, unmixing: Array) -> Array:
        bins, channels, _ = observations.spectra.shape
        rows = _bins_first(unmixing).conj()
        packed = _outer(rows[..., None], rows[:, :, None], 0.0, 1.0).reshape(bins, -1, channels**2)
        return _linear_in_products(packed, products)

    products, rows = jax.vjp(linear, observations.products, unmixing)[1](pull)
    blank = jax.tree.map(jnp.zeros_like, observations)
    by_weights = 2 * cotangent * result / weights if weights.ndim else 0 * weights
    return moving.of((dataclasses.replace(blank, products=products), rows, by_weights))


@apart
def _power_slopes(cotangent: Array, weights: Array, counts: Array) -> Array:
    return cotangent * weights**2 * counts


_weighted_powers = with_adjoint(_powers_of, _pull_powers, lambda *given: (_powers_of(*given),) * 2)


def analyse(signals: Array, window: int) -> Array:
    """The STFT, with the silent frames appended that make `Observations` fastest."""
    frames = frame_count(signals.shape[1], window)
    return stft(signals, window, frames + -frames % lanes(frames))


@jax.jit(static_argnames="window")
def observe(signals: Array, window: int) -> Observations:
    """Transform `(channels, samples)` of unit variance, whiten each bin, and pack the products."""
    spectra = analyse(signals, window)
    support = measure_support(small.power(spectra))
    covariance = jnp.einsum("fit,fjt->ijf", spectra * support.frames, spectra.conj())
    level = small.trace(covariance)
    loading = _LOADING * level + 10 * _SILENCE * window  # a bin's power grows as the window
    whitener = small.whitener(covariance + loading * small.identity(covariance))
    white = transform(whitener, spectra)
    products = _pack(white, support.frames)
    return Observations(spectra=white, products=products, whitener=whitener, support=support)
