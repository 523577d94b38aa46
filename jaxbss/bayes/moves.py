"""Moves along the directions in which plain Gibbs sampling crawls.

Given the sources the mixing is pinned, and given the mixing so are they. The shear and scale moves
change both and keep their product. The drift move changes the drift with the path's roughness.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.bayes.draw import Data, Draw, steps
from jaxbss.dsp import small
from jaxbss.dsp.batching import tight_scan
from jaxbss.dsp.sums import add
from jaxbss.pytree import either

_DRIFT_TRIES, _DRIFT_STEP = 3, 0.25
# Roughly the precision that the data gives a coefficient of the path. Any value is valid.
_DATA_PRECISION = 5


def move_drift(key: Array, data: Data, draw: Draw) -> Draw:
    """Metropolis steps that rescale the path's cosine coefficients with the drift.

    The sources are integrated out, so they must be drawn next.
    """
    prior, (channels, count, samples) = data.prior, draw.mixing.shape
    roughness = 4 * jnp.sin(jnp.pi * jnp.arange(samples) / (2 * samples)) ** 2

    def spreads(drift: Array) -> Array:
        return jax.lax.rsqrt(roughness / drift + _DATA_PRECISION)

    standard = jax.scipy.fft.dct(draw.mixing, norm="ortho") / spreads(draw.parameters.drift)

    # `standard` stays fixed, so the target is a function of the drift alone.
    def attempt(
        state: tuple[Draw, Array], random: tuple[Array, Array]
    ) -> tuple[tuple[Draw, Array], None]:
        drift = state[0].parameters.drift * jnp.exp(random[0])
        coefficients = standard * spreads(drift)
        mixing = jax.scipy.fft.idct(coefficients, norm="ortho")
        moved = draw._replace(mixing=mixing, parameters=draw.parameters._replace(drift=drift))
        target = (moved.sensing().log_density(data.x) * data.kept).sum()
        target -= ((roughness * coefficients**2).sum() / 2 + prior.drift_scale) / drift
        target -= (mixing[..., 0] ** 2).sum() / (2 * prior.first_variance)
        ratios = (
            jnp.log(spreads(drift)[1:] / spreads(draw.parameters.drift)[1:])
            - jnp.log(drift / draw.parameters.drift) / 2
        )
        target += channels * count * ratios.sum() - prior.drift_shape * jnp.log(drift)
        accepted = jnp.log(random[1]) < target - state[1]
        return either(accepted, (moved, target), state), None

    uniforms = jax.random.uniform(key, (2, _DRIFT_TRIES + 1))
    # The first attempt goes nowhere, and so measures the start.
    jumps = (_DRIFT_STEP * 12**0.5 * (uniforms[0] - 0.5)).at[0].set(0)
    return jax.lax.scan(attempt, (draw, -jnp.inf * jnp.ones_like(jumps[0])), (jumps, uniforms[1]))[
        0
    ][0]


def move_shear(key: Array, data: Data, draw: Draw) -> Draw:
    """For each pair, an exact draw of `f` in `column j += f column i`, `source i -= f source j`."""
    count, samples = draw.sources.shape
    pairs = np.argwhere(~np.eye(count, dtype=bool))
    (means, variances), stiffness = draw.moments(), draw.stiffness(data.prior)

    def shear(
        state: tuple[Array, Array], task: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], None]:
        (mixing, sources), ((i, j), normal) = state, task
        column, tension = mixing[:, i], stiffness * steps(mixing[:, j])
        weight = sources[j] / variances[i]
        pull = weight * (sources[i] - means[i]) + small.dot(column, _next(tension) - tension)
        amounts = _smooth_draw(column, stiffness, weight * sources[j], pull, normal)
        return (
            mixing.at[:, j].add(amounts * column),
            sources.at[i].add(-amounts * sources[j]),
        ), None

    tasks = jnp.asarray(pairs), jax.random.normal(key, (len(pairs), samples))
    (mixing, sources), _ = jax.lax.scan(shear, (draw.mixing, draw.sources), tasks)
    return draw._replace(mixing=mixing, sources=sources)


def _smooth_draw(
    column: Array, stiffness: Array, precision: Array, pull: Array, normal: Array
) -> Array:
    """Draw `f`, whose log density is `Σ pull f - precision f²/2 - stiffness |steps(f column)|²/2`.

    Each pivot of the tridiagonal system is split into its stiff part and an excess, which is a sum
    of positive terms. Subtracting as usual would leave float32 nothing at a small drift.
    """
    step = steps(column)
    length, last = small.dot(column, column), small.dot(column - step, column - step)
    bend = jnp.maximum(last * small.dot(step, step) - small.dot(column - step, step) ** 2, 0)
    coupling, stiff = stiffness * small.dot(column, column - step), _next(stiffness) * length

    def forward(state: tuple[Array, ...], now: Array) -> tuple[tuple[Array, ...], Array]:
        (excess, pivot, carried), (own, held, bent, stiff, coupling, pull) = state, now
        excess, carried = own + (held * excess + bent) / pivot, pull + coupling * carried / pivot
        return (excess, stiff + excess, carried), jnp.stack([stiff + excess, carried])

    def backward(following: Array, now: Array) -> tuple[Array, Array]:
        return (now[0] + now[1] * following,) * 2

    one = jnp.ones_like(pull[0])
    terms = precision, stiffness * length, stiffness**2 * bend, stiff, coupling, pull
    pivots, carried = tight_scan(forward, (one, one, 0 * one), jnp.stack(terms, 1))[1].T
    own = carried / pivots + normal * jax.lax.rsqrt(pivots)
    return tight_scan(
        backward, 0 * one, jnp.stack([own, _next(coupling) / pivots], 1), reverse=True
    )[1]


def _next(values: Array) -> Array:
    """The value at the following time, and zero after the last."""
    return jnp.concatenate([values[..., 1:], jnp.zeros_like(values[..., :1])], -1)


def _log_jacobian(logs: Array, channels: int) -> Array:
    """Each entry of a column is stretched, and its one source is shrunk."""
    return (channels - 1) * logs


def move_scale(key: Array, data: Data, draw: Draw, widths: tuple[int, ...]) -> Draw:
    """Metropolis steps that trade scale between columns and sources, in blocks of `widths`."""
    channels, count, samples = draw.mixing.shape
    (means, variances), stiffness = draw.moments(), draw.stiffness(data.prior)
    blocks, loudest = samples // min(widths) + 2, draw.parameters.variances.max(1)

    def energy(mixing: Array, sources: Array) -> Array:
        roughness = add(steps(row) ** 2 for row in mixing)
        return (stiffness * roughness + (sources - means) ** 2 / variances) / 2

    def stretch(
        state: tuple[Array, Array], task: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], None]:
        (mixing, sources), (width, uniforms) = state, task
        times = jnp.arange(samples) + (uniforms[0, 0, 0] * width).astype(int)
        block, triangle = times // width, 1 - jnp.abs(2 * (times % width + 1) / width - 1)
        reach = jnp.sqrt(48 / (4 / (draw.parameters.drift * width) + width / loudest))
        logs = (reach * (uniforms[1] - 0.5))[block].T * triangle
        factors = jnp.exp(logs)
        gains = (
            _log_jacobian(logs, channels)
            + energy(mixing, sources)
            - energy(mixing * factors, sources / factors)
        )
        totals = jax.ops.segment_sum(gains.T, block, blocks, indices_are_sorted=True)
        factors = jnp.where((jnp.log(uniforms[2]) < totals)[block].T, factors, 1)
        return (mixing * factors, sources / factors), None

    tasks = jnp.array(widths), jax.random.uniform(key, (len(widths), 3, blocks, count))
    (mixing, sources), _ = jax.lax.scan(stretch, (draw.mixing, draw.sources), tasks)
    return draw._replace(mixing=mixing, sources=sources)
