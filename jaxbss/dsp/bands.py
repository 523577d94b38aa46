"""Bands that are narrow at low frequencies and wide at high ones."""

import numpy as np

BANDS = 48
# The bins under which bands are evenly spaced. Windows follow the rate, so this is a frequency.
_KNEE, _LARGEST_SHARE = 150, 0.1


def places(bins: int) -> np.ndarray:
    """Each bin's place on the scale of bands, from 0 to `BANDS - 1`."""
    warped = np.log1p(np.arange(bins) / min(_KNEE, _LARGEST_SHARE * bins))
    return warped * (BANDS - 1) / warped[-1]


def triangles(bins: int, like: np.dtype) -> np.ndarray:
    """Overlapping weights `(BANDS, bins)` that sum to one in each bin."""
    return np.maximum(1 - np.abs(places(bins) - np.arange(BANDS)[:, None]), 0).astype(like)


def distances(like: np.dtype) -> np.ndarray:
    """How many bands apart each two are."""
    return np.abs(np.subtract.outer(np.arange(BANDS), np.arange(BANDS))).astype(like)
