"""Natural-gradient steps for two-sided FIR filters `(outputs, channels, taps)`, lag 0 central."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.costs import ggd
from jaxbss.dsp import fir, small
from jaxbss.dsp.correlations import lagged_products, parzen
from jaxbss.dsp.kernel import kernel
from jaxbss.pytree import pytree
from jaxbss.solvers.optimisers import optimiser_step

# Wider than the likelihood's own, since the cusp's curvature is what limits the steps.
SMOOTHING = 1e-2

_SEGMENT_PER_TAP, _LEAST_SEGMENT, _GRID_PER_TAP = 16, 2048, 4
_MOMENTUM, _LONGEST_STEP, _RETREAT, _ADVANCE = 0.8, 0.3, 0.5, 1.2
# Bands below this share of the mean power get no longer steps: louder ones leak into their slope.
_QUIET = 0.3
# Bands below this power hold no source, so whitening must not raise them.
_EMPTY = 1e-5


@pytree
class Mixture:
    """A recording, transformed once in overlapping segments.

    Attributes:
        spectra: `(channels, segments, bins)`.
        weights: `(segments, size)`, summing to one: each kept sample counts in one segment.
        covariance: `(channels, channels, bins)`, the smoothed cross-spectra, on a coarser grid.
    """

    spectra: Array
    weights: Array
    covariance: Array

    @classmethod
    def of(cls, signals: Array, kept: Array, taps: int) -> Self:
        """From `(channels, length)`, for filters of `taps` taps."""
        size = fir.fast_size(max(_SEGMENT_PER_TAP * taps, _LEAST_SEGMENT))
        # The margins hold the filters' reach, and then the score's reach into the outputs.
        hop = size - 2 * taps
        changing = (signals != jnp.roll(signals, 1, 1)).any(0)
        # Digital silence would be the likeliest signal of all.
        counted = (kept & (changing | jnp.roll(changing, -1))).astype(signals.dtype)
        weights = jnp.pad(fir.segments(counted[None], hop, hop, 0)[0], ((0, 0), (taps, taps)))
        grid, total = fir.fast_size(_GRID_PER_TAP * taps), jnp.maximum(counted.sum(), 1)
        by_lag = lagged_products(signals, taps) / total
        covariance = fir.response(by_lag * parzen(taps, by_lag), grid, -taps)
        return cls(
            spectra=jnp.fft.rfft(fir.segments(signals, size, hop, taps)),
            weights=weights / total,
            covariance=covariance + _EMPTY * small.identity(covariance),
        )

    @property
    def filled(self) -> Array:
        """`(bins,)`: 1 for the bins of `covariance` that hold signal, and near 0 for empty ones."""
        level = small.trace(self.covariance) / len(self.covariance)
        return 1 - (_EMPTY / jnp.maximum(level, 1.001 * _EMPTY)) ** 6

    def on_grid(self, filters: Array) -> Array:
        """The response of `filters` in the bins of `covariance`."""
        return centred_response(filters, 2 * (self.covariance.shape[-1] - 1))

    def output_spectra(self, responses: Array) -> Array:
        """The power spectra `(outputs, bins)` of the outputs of `on_grid` responses."""
        powers = small.dot(small.matmul(responses, self.covariance), responses.conj()).real
        return jnp.maximum(powers, 0) + 1e-20

    def cost(self, filters: Array, surprises: Array) -> Array:
        """The likelihood, from the outputs' `surprises`, of the band that holds signal.

        Over the whole band, it could be lowered at will by gain where there is nothing to amplify.
        """
        shares = self.filled * fir.bin_shares(self.covariance)
        volume = small.invert_any(self.on_grid(filters))[1] @ shares / (2 * shares.sum())
        return (surprises @ self.weights.ravel()).sum() - volume

    def outputs(self, filters: Array) -> tuple[Array, Array]:
        """The outputs' segments, as spectra and as `(outputs, segments x size)`."""
        spectra = kernel(fir.mix)(centred_response(filters, self.weights.shape[1]), self.spectra)
        return spectra, jnp.fft.irfft(spectra).reshape(len(filters), -1)


def centred_response(filters: Array, size: int) -> Array:
    """The DFT of filters whose middle tap is lag 0."""
    return fir.response(filters, size, -(filters.shape[-1] // 2))


def centred_taps(responses: Array, taps: int) -> Array:
    """Invert `centred_response`, keeping `taps` taps."""
    return fir.lags_of(responses, -(taps // 2), taps)


class Estimate(NamedTuple):
    """Where a fit stands."""

    filters: Array
    shapes: Array  # (outputs,)
    memory: Any
    remaining: Array  # how far the cost may still fall


def standardised(mixture: Mixture, at: Estimate, adapt: bool) -> tuple[Estimate, Array, Array]:
    """Rescale the rows to outputs of unit variance, and give those as `Mixture.outputs` does."""
    weights = mixture.weights.ravel()
    spectra, outputs = mixture.outputs(at.filters)
    scale = jax.lax.rsqrt(outputs**2 @ weights + 1e-20)[:, None]
    outputs = outputs * scale
    shapes = ggd.estimate_shape(outputs, weights) if adapt else at.shapes
    at = at._replace(filters=at.filters * scale[..., None], shapes=shapes)
    return at, spectra * scale[..., None], outputs


@kernel
def _cross(left: Array, right: Array) -> Array:
    """Sum `left[i] right[j]*` over the segments of `(rows, segments, bins)`."""
    return (left[:, None] * right.conj()).sum(2)


def batch_step(adapt: bool, mixture: Mixture, at: Estimate) -> tuple[Estimate, Array]:
    """`W ← W + D * W`, where `D` is the scores' correlation with the other outputs, negated.

    With no diagonal in `D`, nothing whitens the outputs (Amari, Chen and Cichocki, 2000). Each path
    and frequency is divided by a bound on the cost's curvature there, so no step size is needed.
    """
    at, spectra, outputs = standardised(mixture, at, adapt)
    (count, _, taps), weights = at.filters.shape, mixture.weights.ravel()
    surprises, scores = ggd.surprise_and_score(outputs, at.shapes[:, None], SMOOTHING)
    cost = mixture.cost(at.filters, surprises)
    scores *= weights
    scores /= (scores * outputs).sum(1, keepdims=True) + 1e-20
    transformed = jnp.fft.rfft(scores.reshape(count, *mixture.weights.shape))
    slope = centred_taps(_cross(transformed, spectra), taps)
    slope = mixture.on_grid(slope * (1 - np.eye(count, dtype=slope.dtype))[..., None])

    # score / output is the curvature of a parabola that bounds the surprise.
    bends = scores * outputs / (outputs**2 + 1e-12) * jnp.maximum(at.shapes - 1, 1)[:, None]
    responses = mixture.on_grid(at.filters)
    powers = mixture.output_spectra(responses)
    powers = powers / powers.mean(1, keepdims=True) + _QUIET
    step = -slope / (jnp.maximum(bends @ (outputs**2).T, 1)[..., None] * powers)
    shares = fir.bin_shares(step)
    fall = -((step * slope.conj()).real @ shares).sum() / 2
    # Momentum makes up for the bound's caution. It is dropped once it points uphill. The cost
    # rises if cutting the filters to length spoils the steps, and then they are shortened.
    last, before, rate, steps = at.memory
    rate = jnp.where(cost > before, rate * _RETREAT, jnp.minimum(rate * _ADVANCE, 1))
    downhill = (((last * slope.conj()).real @ shares).sum() < 0) & (cost <= before)
    step = rate * step + _MOMENTUM * downhill * last
    size = small.power(step) * powers / powers[:, None]
    step *= jax.lax.rsqrt(jnp.maximum(size / _LONGEST_STEP**2, 1))
    filters = at.filters + centred_taps(small.matmul(step, responses), taps)
    # Falls shrink about as the inverse square of the steps taken, which sums to this.
    remaining = rate * fall * steps
    return Estimate(filters, at.shapes, (step, cost, rate, steps + 1), remaining), cost


def at_rest(mixture: Mixture, filters: Array, shapes: Array) -> Estimate:
    """The start of `batch_step`."""
    infinity = jnp.array(jnp.inf, filters.dtype)
    memory = jnp.zeros_like(mixture.covariance), infinity, *jnp.ones(2, filters.dtype)
    return Estimate(filters, shapes, memory, infinity)


def block_pass(
    adapt: bool, data: tuple[Mixture, Array, Array], at: Estimate
) -> tuple[Estimate, Array]:
    """One pass of the paper's rule, `W ← W + μ (I - Φ Uᴴ) W`, a frame at a time in each bin.

    `data` also holds the `frames` and the step `μ`. The diagonal is kept, so the outputs whiten.
    """
    mixture, frames, step = data
    taps = at.filters.shape[-1]
    scaled, _, outputs = standardised(mixture, at, adapt)
    shapes = scaled.shapes[:, None]
    cost = mixture.cost(scaled.filters, ggd.surprise(outputs, shapes, ggd.SMOOTHING))
    central = (np.abs(np.arange(taps) - (taps - 1) / 2) < taps / 4) / (taps / 2)
    # The paper's score, sign(u) |u|^(β-1), is the density's with the constant left out.
    unit = central.astype(cost.dtype) / ggd.surprise_and_score(1 + 0 * shapes, shapes, 0.0)[1]

    def learn(responses: Array, frame: Array) -> tuple[Array, None]:
        spectra = small.matvec(responses, frame)
        scores = ggd.surprise_and_score(jnp.fft.irfft(spectra), shapes, ggd.SMOOTHING)[1]
        back = small.matmul(spectra.conj()[None], responses)
        change = responses - jnp.fft.rfft(scores * unit)[:, None] * back
        return responses + step * jnp.any(frame != 0) * change, None

    responses = jax.lax.scan(learn, centred_response(at.filters, taps), frames)[0]
    remaining = jnp.abs(cost - at.memory)
    return Estimate(centred_taps(responses, taps), scaled.shapes, cost, remaining), cost


def frames_of(signals: Array, taps: int) -> Array:
    """The spectra `(frames, channels, bins)` of frames of `taps` samples that overlap by half."""
    return jnp.fft.rfft(fir.segments(signals, taps, taps // 2, taps // 4)).swapaxes(0, 1)


def optax_step(
    optimiser: Any, adapt: bool, mixture: Mixture, at: Estimate
) -> tuple[Estimate, Array]:
    """A step of any optax optimiser on the likelihood itself."""
    (state, before), weights = at.memory, mixture.weights.ravel()
    shapes = ggd.estimate_shape(mixture.outputs(at.filters)[1], weights) if adapt else at.shapes

    def cost_of(filters: Array) -> Array:
        return mixture.cost(
            filters, ggd.surprise(mixture.outputs(filters)[1], shapes[:, None], SMOOTHING)
        )

    filters, state, cost = optimiser_step(optimiser, cost_of, at.filters, state)
    return Estimate(filters, shapes, (state, cost), jnp.abs(cost - before)), cost
