"""Make signals such as speech fit a model whose sources have no memory and few levels.

Left as they are, their waveforms and changes of loudness would be explained as a fast drift. So the
path is fitted, with a slow drift, to a thinned copy at a steady loudness.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.bayes.draw import Data
from jaxbss.bayes.prior import OFF_VARIANCE, Prior
from jaxbss.bayes.sensing import Sensing

_LAGS, _LEAST_MEMORY, _DEVIATIONS = range(1, 13), 0.05, 9
_LEAST_SWING, _BLOCK = 0.5, 100
_THINNED, _MOST_STRIDE = 2000, 24
_LEVEL_WINDOW, _SOURCE_WINDOW = 13, 5  # in thinned samples
_PAUSE = 0.2
_VARIANCES, _REDRAW, _NOISE = (0.02, 0.2, 2), 0.1, 1e-3


class Levelled(NamedTuple):
    """The copy to fit, and how it was made."""

    data: Data
    stride: int


@jax.jit
def has_memory(data: Data) -> Array:
    """Whether both the signals and their loudness plainly depend on their past.

    Sources that hop between two values have the first, and those that switch on and off the second.
    """
    x, samples = data.x * data.kept, len(data.kept)
    memory = jnp.abs(jnp.array([(x[:, lag:] * x[:, :-lag]).sum() for lag in _LAGS])).max()
    coloured = memory > (x * x).sum() * max(_LEAST_MEMORY, _DEVIATIONS / samples**0.5)
    places = (jnp.cumsum(data.kept > 0) - 1) // _BLOCK
    powers = jax.ops.segment_sum((x * x).sum(0), places, max(samples // _BLOCK, 1))
    whole = jnp.arange(len(powers)) < (data.kept > 0).sum() // _BLOCK
    uneven = powers.std(where=whole) > _LEAST_SWING * powers.mean(where=whole)
    return (whole.sum() > 1) & coloured & uneven


def level(data: Data, drift: float) -> Levelled:
    """The copy, with a prior of three sticky levels and that `drift`. Pauses are left out."""
    stride = min(max(len(data.kept) // _THINNED, 1), _MOST_STRIDE)
    powers = (data.x**2).mean(0) * data.kept
    loudness = jnp.sqrt(_smoothed(powers[None], _LEVEL_WINDOW * stride)[0])
    gains, variances = (
        jnp.maximum(loudness, _PAUSE),
        [OFF_VARIANCE] * data.prior.switching + [*_VARIANCES],
    )
    prior = Prior(
        sources=data.prior.sources,
        components=len(_VARIANCES),
        switching=data.prior.switching,
        means=0,
        variances=variances,
        transitions=(1 - _REDRAW) * np.eye(len(variances)) + _REDRAW / len(variances),
        drift=drift,
    )
    kept = data.kept * (loudness > _PAUSE)
    return Levelled(
        Data((data.x / gains)[:, ::stride], kept[::stride], prior.checked(len(data.x))), stride
    )


@jax.jit(static_argnums=1)
def restore(
    x: Array, stride: int, sources: Array, activity: Array, mixing: Array
) -> tuple[Array, Array, Array]:
    """The last three, which were fitted to the copy of `x`, at every sample.

    Columns get unit length, so that all changes of loudness are the sources'.
    """

    def spread(values: Array) -> Array:
        return jnp.repeat(values, stride, -1)[..., : x.shape[1]]

    lengths = jnp.linalg.norm(mixing, axis=1, keepdims=True)
    variances = (
        spread(_smoothed((sources * lengths.mean(0)[0]) ** 2, _SOURCE_WINDOW)) + _VARIANCES[0]
    )
    directions = spread(mixing / lengths)
    sensing = Sensing.of(
        directions.mean(0), 0 * variances, variances, _NOISE * jnp.eye(len(x))[..., None]
    )
    return sensing.estimate(x), spread(activity), directions


def _smoothed(rows: Array, window: int) -> Array:
    """The centred moving means of `(rows, samples)`."""
    return jax.lax.reduce_window(rows, 0.0, jax.lax.add, (1, window), (1, 1), "SAME") / window
