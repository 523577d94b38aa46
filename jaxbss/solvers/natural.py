"""Natural-gradient steps for two-sided FIR filters `(outputs, channels, taps)`, lag 0 central."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.costs import ggd
from jaxbss.costs.contrasts import of_score
from jaxbss.costs.mixture import Mixture, centred_response, centred_taps
from jaxbss.dsp import fir, small
from jaxbss.dsp.kernel import kernel
from jaxbss.solvers.optimisers import optimiser_step

# Wider than the likelihood's own, since the cusp's curvature is what limits the steps.
SMOOTHING = 1e-2

_MOMENTUM, _LONGEST_STEP, _RETREAT, _ADVANCE = 0.8, 0.3, 0.5, 1.2
# Bands below this share of the mean power get no longer steps: louder ones leak into their slope.
_QUIET = 0.3


class Density(NamedTuple):
    """The sources' density: generalised Gaussian, unless a user gave its `score`."""

    adapt: bool  # whether the shapes are estimated
    score: Any

    def surprise_and_score(self, outputs: Array, shapes: Array, smoothing: float) -> Any:
        """`-log p` of `(outputs, samples)`, and its derivative."""
        if self.score:
            return of_score(self.score).terms(outputs)[:2]
        return ggd.surprise_and_score(outputs, shapes[:, None], smoothing)

    def surprise(self, outputs: Array, shapes: Array, smoothing: float) -> Array:
        """The first of those."""
        if self.score:
            return of_score(self.score).terms(outputs).value
        return ggd.surprise(outputs, shapes[:, None], smoothing)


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


def batch_step(density: Density, mixture: Mixture, at: Estimate) -> tuple[Estimate, Array]:
    """`W ← W + D * W`, where `D` is the scores' correlation with the other outputs, negated.

    With no diagonal in `D`, nothing whitens the outputs (Amari, Chen and Cichocki, 2000). Each path
    and frequency is divided by a bound on the cost's curvature there, so no step size is needed.
    """
    at, spectra, outputs = standardised(mixture, at, density.adapt)
    (count, _, taps), weights = at.filters.shape, mixture.weights.ravel()
    surprises, scores = density.surprise_and_score(outputs, at.shapes, SMOOTHING)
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
    density: Density, mixture: Mixture, frames: Array, step: float | Array, at: Estimate
) -> tuple[Estimate, Array]:
    """One pass of the paper's rule, `W ← W + μ (I - Φ Uᴴ) W`, a frame at a time in each bin.

    `step` is `μ`. The diagonal is kept, so the outputs whiten.
    """
    taps = at.filters.shape[-1]
    scaled, _, outputs = standardised(mixture, at, density.adapt)
    shapes = scaled.shapes
    cost = mixture.cost(scaled.filters, density.surprise(outputs, shapes, ggd.SMOOTHING))
    central = (np.abs(np.arange(taps) - (taps - 1) / 2) < taps / 4) / (taps / 2)
    # The paper's score, sign(u) |u|^(β-1), is the density's with the constant left out.
    constants = density.surprise_and_score(jnp.ones_like(shapes)[:, None], shapes, 0.0)[1]
    unit = central.astype(cost.dtype) / constants

    def learn(responses: Array, frame: Array) -> tuple[Array, None]:
        spectra = small.matvec(responses, frame)
        scores = density.surprise_and_score(jnp.fft.irfft(spectra), shapes, ggd.SMOOTHING)[1]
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
    optimiser: Any, density: Density, mixture: Mixture, at: Estimate
) -> tuple[Estimate, Array]:
    """A step of any optax optimiser on the likelihood itself."""
    (state, before), weights = at.memory, mixture.weights.ravel()
    shapes = (
        ggd.estimate_shape(mixture.outputs(at.filters)[1], weights) if density.adapt else at.shapes
    )

    def cost_of(filters: Array) -> Array:
        outputs = mixture.outputs(filters)[1]
        return mixture.cost(filters, density.surprise(outputs, shapes, SMOOTHING))

    filters, state, cost, _ = optimiser_step(optimiser, cost_of, at.filters, state)
    return Estimate(filters, shapes, (state, cost), jnp.abs(cost - before)), cost
