"""Find which channels of a recording carry something of their own."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import small
from jaxbss.dsp.correlations import lagged_products
from jaxbss.dsp.kernel import only_if
from jaxbss.dsp.observations import audible_frames
from jaxbss.dsp.stft import stft
from jaxbss.pytree import pytree
from jaxbss.signals import centre, first_kept, peak_normalise

_BLOCK = 256
# Gaussian noise has a `fluctuation` of 0.006, and speech of more than 0.5.
STEADY = 0.03
_INVENTED_FLUCTUATION = 0.5
# The share of its power that a channel must have to itself: at least, and however coarse its steps.
_LEAST_SHARE, _AMPLE_SHARE = 1e-6, 1e-2
_FINEST_STEP = 1e-6
_GLANCE, _GLANCE_LAGS, _DEVIATIONS = 2048, 8, 7


@pytree
class Sensors:
    """What the channels hold.

    Attributes:
        flat, hiss, redundant: `(channels,)` flags: constant; steady noise that no other channel
            shares; a weighted sum of earlier channels.
        regression: `(channels, channels)`, those weights for standardised channels.
        project: `(channels, channels)`. Picks the other channels, at unit variance, then zeros.
        restore: `(channels, channels)`. Rebuilds every channel from the picked ones, hiss apart.
    """

    flat: Array
    hiss: Array
    redundant: Array
    regression: Array
    project: Array
    restore: Array

    @property
    def rank(self) -> Array:
        """The number of channels that carry something of their own."""
        return (~(self.flat | self.hiss | self.redundant)).sum()

    @property
    def first_live(self) -> Array:
        """The first channel that is neither flat nor hiss."""
        return jnp.argmin(self.flat | self.hiss)

    def reference(self, given: Array | None) -> Array:
        """The channel at which sources are heard: the one `given`, or else `first_live`."""
        live = self.first_live
        return live if given is None else jnp.asarray(given, live.dtype)


def blocks_of(signals: Array, kept: Array, size: int) -> tuple[Array, Array]:
    """Cut `(channels, samples)` into `(channels, blocks, size)`.

    Also gives equal shares `(blocks,)` for those wholly `kept` and not constant, if there are any.
    """
    count = signals.shape[1] // size
    blocks = signals[:, : count * size].reshape(len(signals), count, size)
    whole = kept[: count * size].reshape(count, size).all(-1) & (blocks != blocks[..., :1]).any(
        (0, 2)
    )
    whole |= ~whole.any()
    return blocks, whole.astype(signals.dtype) / whole.sum()


def fluctuation(signals: Array, kept: Array) -> Array:
    """How much the level of each of `(channels, samples)` varies over the `kept` samples.

    It is the log of the arithmetic over the geometric mean of the blocks' energies.
    """
    blocks, shares = blocks_of(peak_normalise(signals, axis=1)[0], kept, _BLOCK)
    # Differences, so that slow rumble does not pass for a change of level.
    energy = (jnp.diff(blocks) ** 2).sum(-1) + 1e-20
    return jnp.log(energy @ shares) - jnp.log(energy) @ shares


def two_are_steady(sources: Array, kept: Array) -> Array:
    """Whether two or more of the fitted `(sources, samples)` are like steady Gaussian noise."""
    # A fit to steady sources invents some fluctuation, which cancels in their sum.
    sources = jax.lax.stop_gradient(sources)
    alone = fluctuation(sources, kept)
    suspects = alone < _INVENTED_FLUCTUATION
    together = fluctuation((suspects.astype(sources.dtype) @ sources)[None], kept)[0]
    return ((suspects.sum() >= 2) & (together < STEADY)) | ((alone < STEADY).sum() >= 2)


def _is_correlated(signals: Array) -> Array:
    """Whether each channel plainly moves with another at the start: a quick proof of coherence."""
    changes = jnp.diff(signals[:, :_GLANCE])
    changes *= jax.lax.rsqrt((changes**2).sum(1, keepdims=True) + 1e-30)
    closest = jnp.abs(lagged_products(changes, _GLANCE_LAGS)).max(-1)
    chance = jax.lax.rsqrt((changes != 0).sum(1) + 1.0)
    return (closest * (1 - jnp.eye(len(signals)))).max(1) > _DEVIATIONS * chance


def _is_coherent(signals: Array) -> Array:
    """Whether each channel shares more with some other, across its spectrum, than chance gives."""
    spectra = stft(signals, 4 * _BLOCK)
    frames = (audible_frames(small.power(spectra)) > 0).sum()
    cross = small.power(jnp.einsum("fit,fjt->fij", spectra, spectra.conj()))
    own = jnp.sqrt(jnp.diagonal(cross, axis1=1, axis2=2)) + 1e-15
    coherence = (cross / (own[:, :, None] * own[:, None])).mean(0)
    return (coherence * (1 - jnp.eye(len(signals)))).max(1) > 4 / frames + 0.005


def _regress(signals: Array, usable: Array, rounding: Array, floors: Array) -> tuple[Array, Array]:
    """Flag each unit-norm channel that earlier ones explain, and give the weights that do so.

    Gram-Schmidt on the signals themselves, since a float32 covariance would blur the threshold.
    """
    index = jnp.arange(len(signals))

    def visit(j: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        residuals, recipes, redundant = state
        residual, recipe = residuals[j], recipes[j]
        overlaps = residuals @ residual
        least = jnp.maximum(jnp.minimum(4 * recipe**2 @ rounding, _AMPLE_SHARE), floors[j])
        fresh = usable[j] & (overlaps[j] > least)
        step = jnp.where(fresh & (index > j), overlaps / overlaps[j], 0)[:, None]
        redundant = redundant.at[j].set(usable[j] & ~fresh)
        return residuals - step * residual, recipes - step * recipe, redundant

    unit = jnp.eye(len(signals), dtype=signals.dtype)
    _, recipes, redundant = small.sweep(len(signals), visit, (signals, unit, index < 0))
    return redundant, jnp.where(redundant[:, None], unit - recipes, 0)


def inspect_sensors(signals: Array, kept: Array) -> Sensors:
    """Judge the `kept` samples of `(channels, samples)`, whatever each channel's gain."""
    flat = ~(kept & (signals != first_kept(signals, kept))).any(1)
    signals, peak = peak_normalise(jnp.where(flat[:, None], 0, centre(signals, kept)), axis=1)
    steps = jnp.abs(jnp.diff(signals))
    step = jnp.where((steps > _FINEST_STEP) & kept[1:] & kept[:-1], steps, 1).min(1)
    count = jnp.maximum(kept.sum(), 1)
    norm = jnp.sqrt(jnp.where(flat, 1, (signals**2).sum(1)))
    signals = jax.lax.stop_gradient(signals / norm[:, None])

    steady = (fluctuation(signals, kept) < STEADY) & ~flat
    doubtful = steady & ~_is_correlated(signals)
    coherent = ~doubtful | only_if(doubtful.any(), _is_coherent, signals, ~flat)
    lively = ~flat & coherent
    hiss = ~flat & ~lively & lively.any()

    rounding = jax.lax.stop_gradient((step / norm) ** 2 * count / 12)
    deviation, floors = norm * peak[:, 0] / jnp.sqrt(count), jnp.full_like(norm, _LEAST_SHARE)
    return sensors_from(signals, deviation, flat, hiss, rounding, floors)


def sensors_from(
    signals: Array, deviation: Array, flat: Array, hiss: Array, rounding: Array, floors: Array
) -> Sensors:
    """Find the redundant channels, from unit-norm rows whose products are the correlations.

    A channel is redundant if its own share of its power is within the `rounding` of the channels
    that explain it, or under its entry of `floors`. Both are `(channels,)` shares.
    """
    redundant, regression = _regress(signals, ~flat & ~hiss, rounding, floors)
    independent = ~(flat | hiss | redundant)
    position = jnp.where(independent, jnp.cumsum(independent) - 1, -1)
    pick = (jnp.arange(len(signals))[:, None] == position).astype(signals.dtype)
    return Sensors(
        flat=flat,
        hiss=hiss,
        redundant=redundant,
        regression=regression,
        project=pick / deviation,
        restore=deviation[:, None] * (pick.T + regression @ pick.T),
    )
