"""Find the stretches of a mixture in which a source is silent."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp.correlations import prewhitened
from jaxbss.dsp.sensors import blocks_of

_STACKED_LAGS = 10
_CHOSEN_SHARE = 1 / 3


def determinant(signals: Array, kept: Array, frame: int) -> Array:
    """The log of the squared determinant of a running covariance, at each frame's end.

    It forgets over one frame. Section 6.3.2 of the thesis. It is low in silence too.
    """
    frames, keep = blocks_of(signals, kept, frame)[0], 1 - 1 / frame
    weights = (1 - keep) * keep ** jnp.arange(frame - 1, -1, -1, dtype=signals.dtype)
    news = jnp.einsum("aft,bft->fab", frames * weights, frames)
    running = jax.lax.scan(lambda old, new: (keep**frame * old + new,) * 2, 0 * news[0], news)[1]
    return 2 * jnp.linalg.slogdet(running)[1]


def eigenvalue(signals: Array, kept: Array, frame: int) -> Array:
    """The share of the smallest eigenvalue in each frame's covariance of all channels' lags.

    With a source silent, some short filters cancel the channels against each other.
    """
    white = prewhitened(signals, kept)
    stacked = jnp.concatenate([jnp.roll(white, lag, 1) for lag in range(_STACKED_LAGS)])
    frames = blocks_of(stacked, kept, frame)[0]
    values = jnp.linalg.eigvalsh(jnp.einsum("aft,bft->fab", frames, frames))
    return values[:, 0] / (values.sum(1) + 1e-20)


Detector = Callable[[Array, Array, int], Array]
DETECTORS: dict[str, Detector] = {"determinant": determinant, "eigenvalue": eigenvalue}


def single_source_runs(
    detector: Detector, signals: Array, kept: Array, frame: int, blocks: int
) -> Array:
    """Label `(length,)` samples by the longest runs of frames in the `detector`'s lowest third.

    Labels are below `blocks`, and other samples get -1.
    """
    signals = jax.lax.stop_gradient(signals)
    usable = blocks_of(signals, kept, frame)[1] > 0
    scores = jnp.where(usable, detector(signals, kept, frame), jnp.inf)
    low = usable & (scores <= jnp.sort(scores)[(_CHOSEN_SHARE * usable.sum()).astype(int)])
    run = jnp.cumsum(low & ~jnp.pad(low[:-1], (1, 0)))
    lengths = jnp.zeros(len(low) + 1, int).at[run].add(low.astype(int))
    rank = jnp.argsort(jnp.argsort(-lengths))[run]
    labels = jnp.repeat(jnp.where(low & (rank < blocks), rank, -1), frame)
    return jnp.pad(labels, (0, len(kept) - len(labels)), constant_values=-1)
