"""Choose the microphone that each output file is heard at."""

import warnings

import jax.numpy as jnp
import numpy as np

from jaxbss.errors import SeparationWarning
from jaxbss.separators.base import Separator, heard_of
from jaxbss.signals import Recording

# A source's power at a channel, relative to the mean source's there.
_FAINT, _CLEAR = 0.1, 0.5


def clearer_channels(
    sources: np.ndarray, separator: Separator, recording: Recording
) -> dict[int, int]:
    """For each of `(samples, sources)` that barely reaches the reference, where it is clear.

    With a microphone or a stereo side per talker, the others would come out as near silence.
    """
    faint, reference = _prominence(sources) < _FAINT, int(separator.reference)
    if not faint.any():
        return {}
    best, origins = np.full(len(faint), _CLEAR), {}
    for channel in sorted(set(range(separator.channels)) - {reference}):
        there = jnp.full_like(separator.reference, channel)
        heard = np.asarray(heard_of(separator, recording, there)).T[: len(sources)]
        prominence = _prominence(heard)
        for index in np.flatnonzero(faint & (prominence > best)).tolist():
            best[index], origins[index] = prominence[index], channel
    for index, channel in sorted(origins.items()):
        message = (
            f"Source {index + 1} barely reaches channel {reference}, so it is written as channel "
            f"{channel} hears it (counting channels from 0)."
        )
        warnings.warn(message, SeparationWarning, stacklevel=2)
    return origins


def _prominence(sources: np.ndarray) -> np.ndarray:
    powers = sources.var(0, dtype=float)
    return powers / (powers.mean() or 1)
