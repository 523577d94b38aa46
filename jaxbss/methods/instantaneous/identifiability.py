"""Tests of whether fitted sources differ by more than chance, as their method needs them to.

A fit searches for such differences, so it finds some in any data. The bounds allow for that.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.contrasts import CONTRASTS
from jaxbss.costs.relative import White
from jaxbss.dsp.kernel import only_if
from jaxbss.methods.instantaneous.base import unit_rows

NON_GAUSSIAN = "two or more of them are Gaussian, or too nearly so for this many samples"
# Deviations of the skewness, the kurtosis and the mean log cosh for one Gaussian sample.
_SKEW, _KURTOSIS, _LOG_COSH = 6**0.5, 24**0.5, 0.0795
# A slow signal has few independent samples, yet no Gaussian one strays further than this.
_PLAIN = 0.125


def gaussian(
    white: White, unmixing: Array, *, skew: bool = False, departures: Array | float = 0
) -> Array:
    """Which outputs are, with another, too nearly Gaussian to tell apart. `(sources,)` flags.

    `skew` says that the method sees skewness, and `departures` what else it sees.
    """
    white, rows = jax.lax.stop_gradient((white, unit_rows(unmixing)))
    kurtosis, chance = jnp.maximum(_kurtosis(white, rows), departures), jax.lax.rsqrt(white.samples)

    def closer_look(rows: Array) -> Array:
        skewness, log_cosh, memory = _shapes(white, rows)
        departure = jnp.maximum(jnp.maximum(kurtosis, log_cosh), skew * skewness)
        decay = jnp.minimum(memory**3, 0.9999)
        return _within_chance(departure, chance, jnp.sqrt((1 + decay) / (1 - decay)))

    suspects = _within_chance(kurtosis, chance, jnp.full_like(kurtosis, jnp.inf))
    return only_if(suspects.any(), closer_look, rows, suspects)


def is_white_noise(white: White) -> Array:
    """Whether the signals are all as Gaussian, and as free of memory, as chance allows."""
    unit = jnp.eye(len(white.signals), dtype=white.signals.dtype)
    departures = jnp.stack([_kurtosis(white, unit), *_shapes(white, unit)])
    return (departures * jnp.sqrt(white.samples) < 4).all()


def _kurtosis(white: White, rows: Array) -> Array:
    """How far each output's kurtosis is from a Gaussian's, in deviations of one sample."""
    return jnp.abs(white.mean(lambda signals, _: ((rows @ signals) ** 4).sum(1)) - 3) / _KURTOSIS


def _shapes(white: White, rows: Array) -> tuple[Array, Array, Array]:
    """The same for the skewness, the mean log cosh, and the correlation of neighbours."""
    contrast = CONTRASTS["logcosh"]

    def sums(signals: Array, _: Array) -> tuple[Array, Array, Array]:
        outputs = rows @ signals
        neighbours = (outputs[:, 1:] * outputs[:, :-1]).sum(1)
        return (outputs**3).sum(1), contrast.terms(outputs).value.sum(1), neighbours

    third, log_cosh, memory = white.mean(sums)
    return (
        jnp.abs(third) / _SKEW,
        jnp.abs(log_cosh - contrast.gaussian) / _LOG_COSH,
        jnp.abs(memory),
    )


def _within_chance(departures: Array, chance: Array, inflation: Array) -> Array:
    """The largest set, of two or more, that a search of as many Gaussian signals could give."""
    sizes = jnp.arange(1, len(departures) + 1)[:, None]
    bounds = chance * (2.2 + 1.1 * jnp.sqrt(sizes))
    inside = departures < jnp.maximum(bounds, jnp.minimum(bounds * inflation, _PLAIN))
    return (inside & (inside.sum(1, keepdims=True) >= sizes) & (sizes > 1)).any(0)


def alike(distances: Array, freedom: float | Array) -> Array:
    """Which sources are as near to another as chance allows.

    `distances`, `(sources, sources)`, would be chi-squared with that `freedom` for two equal
    sources that no fit had pulled apart.
    """
    near = distances < (jnp.sqrt(freedom) + 3.2) ** 2
    return (near & ~jnp.eye(len(near), dtype=bool)).any(1)


def squared_distances(profiles: Array) -> Array:
    """Between each two rows of `(sources, values)`."""
    return jax.lax.map(lambda row: ((profiles - row) ** 2).sum(1), jax.lax.stop_gradient(profiles))
