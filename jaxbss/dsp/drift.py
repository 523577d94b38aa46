"""Remove the slow drift that would take up the sources of an EEG fit."""

from typing import Any

import numpy as np

from jaxbss.errors import InputError
from jaxbss.settings import Setting
from jaxbss.signals import as_columns, as_mask, spans_of

_ORDER, _AT_ONCE = 4, 2**18
_FREQUENCY = Setting(float, "In Hz.", 1e-6, 1e9)


def highpass(x: Any, sample_rate: float, cutoff: float = 1.0, mask: Any = None) -> np.ndarray:
    """A copy of `(samples, channels)` without what is below `cutoff` Hz, to fit a separator to.

    It is a fourth-order Butterworth filter, run both ways, and so without delay. Each stretch
    between masked ones is filtered alone, so that an artefact does not ring into its neighbours.
    Masked samples come back as zeros. It cannot be traced.
    """
    from scipy import signal  # slow to import

    columns = as_columns(x)
    if columns.shape[1] > len(columns):
        raise InputError(f"x has shape {columns.shape}. Transpose it to (samples, channels).")
    sample_rate = _FREQUENCY.check_static("sample_rate", sample_rate)
    if (cutoff := _FREQUENCY.check_static("cutoff", cutoff)) >= sample_rate / 2:
        raise InputError(
            f"The cutoff must be under half the rate of {sample_rate:g} Hz, not {cutoff:g}."
        )
    kept = np.ones(len(columns), bool) if mask is None else ~as_mask(mask, len(columns))
    sections = signal.butter(_ORDER, cutoff, "highpass", fs=sample_rate, output="sos")
    filtered = np.zeros(columns.shape, np.result_type(columns.dtype, np.float32), order="F")
    for span in spans_of(kept):
        settling = min(round(3 * sample_rate / cutoff), span.stop - span.start - 1)
        width = max(_AT_ONCE // (span.stop - span.start), 1)
        for first in range(0, columns.shape[1], width):
            part = span, slice(first, first + width)
            # From its first sample, so that a constant channel gives exact zeros.
            moving = columns[part].astype(float) - columns[part][0]
            filtered[part] = signal.sosfiltfilt(sections, moving, 0, "even", settling)
    return filtered if np.ndim(x) > 1 else filtered[:, 0]
