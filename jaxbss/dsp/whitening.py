"""Second-order statistics of the channels, their rank, and the matrix that whitens them."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.dsp.chunks import products, sum_chunks
from jaxbss.dsp.kernel import only_if
from jaxbss.dsp.matrices import principal_axes, times
from jaxbss.dsp.sensors import Sensors, sensors_from
from jaxbss.pytree import pytree

_MOST_PASSES, _RETRY = 3, 10
# Arithmetic in float32, such as a new reference, leaves noise of about this share of the power.
_FLOAT32_NOISE = 1e-11
_UNRELATED = 0.17
_QUIET, _DEVIATIONS = 0.1, 5
_LEAST_AVERAGED, _MOST_SUM_SHARE = 5, 0.03
# Channels that are further than this from the median level are taken to be in other units.
_COMPARABLE = 10
_GLANCE, _LEAST_LEVELS, _FINEST_STEP = 1024, 16, 2e-6


@pytree
class Survey:
    """The kept samples of a recording, to second order.

    Attributes:
        mean, deviation: `(channels,)`. A flat channel's deviation is 1.
        factor: The lower Cholesky factor of the correlations, and `whitener`, its inverse.
    """

    mean: Array
    deviation: Array
    factor: Array
    whitener: Array
    sensors: Sensors

    def standardise(self, signals: Array, kept: Array) -> Array:
        """`(channels, samples)` at zero mean and unit variance, and zero where not `kept`."""
        return _standardised(signals, kept, self.mean, self.deviation)

    @property
    def units(self) -> Array:
        """`(channels,)` scales in which the channels' variances can be compared."""
        live = ~(self.sensors.flat | self.sensors.hiss)
        typical = jnp.nan_to_num(jnp.nanmedian(jnp.where(live, self.deviation, jnp.nan)), nan=1)
        return self.deviation / jnp.clip(self.deviation / typical, 1 / _COMPARABLE, _COMPARABLE)

    @property
    def independent_factor(self) -> Array:
        """`factor`, less what is only hiss or rounding."""
        restore, project = self.sensors.restore, self.sensors.project
        return (restore / self.deviation[:, None]) @ (project * self.deviation) @ self.factor

    def whitening(self, count: int) -> tuple[Array, Array]:
        """A matrix that gives `count` white signals from the standardised ones, and its inverse."""
        return (self.whitener, self.factor) if count == len(self.factor) else self.principal(count)

    def principal(self, count: int) -> tuple[Array, Array]:
        """The `whitening` that gives the strongest principal components in `units`."""
        weights = self.deviation / self.units
        axes = principal_axes(weights[:, None] * self.independent_factor)[:count]
        axes *= ~(self.sensors.flat | self.sensors.hiss)
        sizes = jnp.sqrt((((axes * weights) @ self.factor) ** 2).sum(1) + 1e-20)[:, None]
        return axes * weights / sizes, (axes * sizes / weights).T


def survey(signals: Array, kept: Array, steps: Array, offset: Array) -> Survey:
    """Survey the `kept` samples of `(channels, length)`, which are roughly centred.

    `kept` is 1 or 0. `steps` is what each channel was rounded to, or 0. `offset` is what was taken
    from each while it was in floating point, which set the size of that rounding.
    """
    count = jnp.maximum(kept.sum(), 1)
    mean = sum_chunks(lambda x, k: (x * k).sum(1), signals, kept) / count
    still = jax.lax.stop_gradient(signals)
    level = jax.lax.dynamic_index_in_dim(still, jnp.argmax(kept), 1)
    peak = sum_chunks(lambda x, k: jnp.abs((x - level) * k).max(1), still, kept)
    flat = peak == 0
    mean, peak = jnp.where(flat, level[:, 0], mean), jnp.where(flat, 1, peak)

    def covariance(signals: Array, kept: Array) -> Array:
        scaled = _standardised(signals, kept, mean, peak)
        return products(scaled, scaled)

    scaled = sum_chunks(covariance, signals, kept) / count + jnp.diag(flat)
    spread = jnp.sqrt(jnp.diagonal(scaled))
    deviation, correlations = peak * spread, scaled / (spread * spread[:, None])
    still_mean, still_deviation = jax.lax.stop_gradient((mean, deviation))

    def whitened_covariance(whitener: Array) -> Array:
        def of_chunk(signals: Array, kept: Array) -> Array:
            white = whitener @ _standardised(signals, kept, still_mean, still_deviation)
            return products(white, white)

        return sum_chunks(of_chunk, still, kept) / count + jnp.diag(flat)

    plain = jax.lax.stop_gradient(correlations)
    whitener = _following(correlations, _refined_whitener(plain, whitened_covariance))
    factor = _invert_lower(whitener)

    def is_gaussian(scale: Array) -> Array:
        fourth = sum_chunks(
            lambda x, k: (_standardised(x, k, still_mean, scale) ** 4).sum(1), still, kept
        )
        return jnp.abs(fourth / count - 3) < _DEVIATIONS * jnp.sqrt(24 / count)

    suspect = _is_quiet_and_alone(plain, still_deviation, flat, count)
    hiss = suspect & only_if(suspect.any(), is_gaussian, still_deviation, suspect)
    eps = jnp.finfo(signals.dtype).eps
    rounding = _FLOAT32_NOISE + (steps / deviation) ** 2 / 24
    rounding += len(mean) * (eps * (offset + mean) / deviation) ** 2 / 8
    floors = _average_reference_floors(factor, whitener, deviation, ~flat & ~hiss)
    rows, rounding = jax.lax.stop_gradient((factor, rounding))
    return Survey(
        mean=mean,
        deviation=deviation,
        factor=factor,
        whitener=whitener,
        sensors=sensors_from(rows, deviation, flat, hiss, rounding, floors),
    )


def rounding_steps(columns: np.ndarray) -> np.ndarray:
    """The spacing of the grid on which each of `(samples, channels)` lies, or 0 if on none."""
    rows = np.array(columns[:: len(columns) // _GLANCE + 1].T, float, order="C")
    rows.sort()
    gaps = rows[:, 1:] - rows[:, :-1]
    steps = np.where(gaps > 0, gaps, np.inf).min(1)
    if (steps < _FINEST_STEP * (rows[:, -1] - rows[:, 0])).all():
        return 0 * steps
    # The few levels of a noiseless digital signal are also far apart, but not evenly.
    multiples = gaps / steps[:, None]
    levels, uneven = (gaps > 0).sum(1), (np.abs(multiples - np.rint(multiples)) > 0.1).sum(1)
    return np.where((levels >= _LEAST_LEVELS) & (uneven < 0.2 * levels), steps, 0)


def _standardised(signals: Array, kept: Array, mean: Array, scale: Array) -> Array:
    # Through the root, because the derivative of a quotient squares its divisor.
    root = jax.lax.rsqrt(scale)[:, None]
    return (signals - mean[:, None]) * kept * root * root


def _invert_lower(lower: Array) -> Array:
    unit = jnp.eye(len(lower), dtype=lower.dtype)
    return jax.scipy.linalg.solve_triangular(lower, unit, lower=True)


def _refined_whitener(correlations: Array, whitened_covariance: Callable[[Array], Array]) -> Array:
    """The inverse Cholesky factor, as exact as the signals, though their covariance is not.

    Each pass whitens what the last one left. Fukaya et al., "Shifted Cholesky QR for computing the
    QR factorization of ill-conditioned matrices", SIAM J. Sci. Comput., 2020.
    """
    size = len(correlations)
    unit = jnp.eye(size, dtype=correlations.dtype)
    least = jnp.asarray(4 * size * jnp.finfo(unit.dtype).eps, unit.dtype)

    def factorise(covariance: Array, shift: Array) -> Array:
        return jnp.linalg.cholesky((covariance + shift * unit) / (1 + shift))

    def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        whitener, _, passes = state
        covariance = jax.lax.cond(passes > 0, whitened_covariance, lambda _: correlations, whitener)
        # The rounding of a long sum can exceed the shift, which must then grow.
        _, factor = jax.lax.while_loop(
            lambda attempt: jnp.isnan(attempt[1]).any() & (attempt[0] < 1),
            lambda attempt: (_RETRY * attempt[0], factorise(covariance, _RETRY * attempt[0])),
            (least, factorise(covariance, least)),
        )
        step = _invert_lower(factor)
        return times(step, whitener), (step**2).sum() > size + 2, passes + 1

    start = unit, jnp.array(True), jnp.array(0)
    return jax.lax.while_loop(lambda s: s[1] & (s[2] < _MOST_PASSES), advance, start)[0]


@jax.custom_jvp
def _following(covariance: Array, whitener: Array) -> Array:
    """`whitener`, which is the inverse Cholesky factor of `covariance`, with its derivative."""
    return whitener


@_following.defjvp
def _change(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    whitener = primals[1]
    change = whitener @ tangents[0] @ whitener.T
    return whitener, -(jnp.tril(change) + jnp.tril(change, -1)) @ whitener / 2


def _is_quiet_and_alone(correlations: Array, deviation: Array, flat: Array, count: Array) -> Array:
    """Which channels are far below the loudest, and correlate with none though most others do."""
    others = jnp.abs(correlations) * (1 - jnp.eye(len(flat)))
    # In a short recording, chance would excuse a correlation of any size.
    alone = ~flat & (others.max(1) < jnp.minimum(_DEVIATIONS / jnp.sqrt(count), _UNRELATED))
    quiet = deviation < _QUIET * jnp.where(flat, 0, deviation).max()
    return alone & quiet & ((2 * alone.sum() <= (~flat).sum()) | ((~flat).sum() == 2))


def _average_reference_floors(
    factor: Array, whitener: Array, deviation: Array, live: Array
) -> Array:
    """1 for the last `live` channel if their sum is a faint principal component, and else 0.

    Rounded after an average reference, that sum is no fainter than the weakest true components.
    """
    levels = jnp.where(live, deviation / jnp.where(live, deviation, 0).max(), 1)
    size = live.sum()
    power = (((live * levels) @ factor) ** 2).sum() / size
    precision = ((whitener @ (live / levels)) ** 2).sum() / size
    faint = power * size < _MOST_SUM_SHARE * (live * levels**2).sum()
    averaged = (size >= _LEAST_AVERAGED) & faint & (power * precision < 1.2)
    return (averaged & live & (jnp.cumsum(live) == size)).astype(factor.dtype)
