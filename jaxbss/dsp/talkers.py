"""Count the talkers that an array hears.

In a window that holds the room's echo, each talker adds one strong direction to each bin.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.dsp import small
from jaxbss.dsp.stft import nearest_window, stft

_WINDOW_SECONDS, _LEAST_HOPS = 2.048, 0.4
_BAND_HZ, _BINS = (300, 7000), 256
# In dB under the first direction: surely a talker; and likely one, with more allowed for each next.
_SURE, _DEPTH, _DEPTH_EACH, _LAST = 12, 18, 4, 2
# In dB above the next direction: a talker however faint; and no more than diffuse noise shows.
_CLIFF, _PLATEAU = 11, 5


def count_talkers(signals: Array, samples: int, rate: float) -> int:
    """How many are in the independent `(channels, length)`, of unit variance. It errs high."""
    window = nearest_window(min(_WINDOW_SECONDS * rate, samples / (_LEAST_HOPS * len(signals))))
    levels = np.asarray(_levels(signals, window, rate))
    gaps = -np.diff(levels)
    depths = _DEPTH + _DEPTH_EACH * np.arange(len(levels))
    depths[-1] += _LAST  # no gap below can speak for it
    strong = (levels > -depths) | np.r_[gaps > _CLIFF, False]
    talkers = (levels > -_SURE) | (strong & (np.r_[gaps, gaps[-1]] > _PLATEAU))
    return int(np.flatnonzero(talkers)[-1]) + 1 if talkers.any() else len(levels)


@jax.jit(static_argnums=(1, 2))
@jax.default_matmul_precision("highest")
def _levels(signals: Array, window: int, rate: float) -> Array:
    """The mean level in dB of each principal direction, relative to the first."""
    low, high = (
        int(min(_BAND_HZ[0] / rate, 0.04) * window),
        int(min(_BAND_HZ[1] / rate, 0.45) * window),
    )
    spectra = stft(signals, window)[low : high + 1 : max((high - low) // _BINS, 1)]
    powers = jnp.linalg.eigvalsh(jnp.einsum("fit,fjt->fij", spectra, spectra.conj()))[:, ::-1]
    levels = 10 * jnp.log10(jnp.maximum(powers / (powers[:, :1] + 1e-30), small.ROUNDING))
    # Bins that hold only noise do not count.
    weights = powers[:, 0] / (powers[:, 0] + 0.01 * powers[:, 0].mean() + 1e-30)
    return weights @ levels / weights.sum()
