"""The boundary between users' `(samples, channels)` arrays and the layout used inside."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.errors import InputError
from jaxbss.pytree import is_traced, pytree

LENGTHS_PER_OCTAVE = 8


def working_type() -> np.dtype:
    """float32, or float64 where the user has enabled it."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def as_columns(x: Any, name: str = "input") -> Any:
    """Check that `x` is a real, finite `(samples, columns)` array. A vector is one column."""
    return require_finite(shaped_as_columns(x, name), name)


def shaped_as_columns(x: Any, name: str = "input") -> Any:
    """The part of `as_columns` that does not read an array's values."""
    if isinstance(x, str | bytes) or hasattr(x, "__fspath__"):
        raise InputError(
            f"The {name} is a file name, not samples. Read it first: soundfile.read({str(x)!r})."
        )
    try:
        array: Any = x if isinstance(x, jax.core.Tracer) else np.asarray(x)
        if array.dtype == object:
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} is not a rectangular array of numbers: {error}") from None
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool)):
        raise InputError(f"The {name} must be real samples, not {array.dtype}.")
    if array.ndim not in (1, 2):
        raise InputError(
            f"The {name} has shape {array.shape}, not (samples, channels). Batch with jax.vmap."
        )
    return array[:, None] if array.ndim == 1 else array


def require_finite(array: Any, name: str = "input") -> Any:
    """Return `(samples, columns)`, or say where it is not finite."""
    if not is_traced(array) and not np.isfinite(array).all():
        sample, channel = np.argwhere(~np.isfinite(array))[0]
        raise InputError(
            f"The {name} has {array[sample, channel]} at sample {sample} of channel {channel} "
            "(counting from 0). Replace or remove such samples."
        )
    return array


def padded_length(samples: int, per_octave: int = LENGTHS_PER_OCTAVE) -> int:
    """Round up to one of a few lengths, so that a new recording is seldom a new compilation."""
    step = max(1, 2 ** ((samples - 1).bit_length() - 1) // per_octave) if samples > 1 else 1
    return -(-samples // step) * step


def trim(signals: Array, samples: int) -> Array:
    """The first `samples` rows. On the host if possible, since each new slice would compile."""
    if is_traced(signals):
        return signals[:samples]
    return jax.device_put(np.asarray(signals)[:samples])


@pytree
class Recording:
    """A recording, padded with zeros, in the working precision.

    Attributes:
        padded: `(channels, length)`.
        samples: How many samples are real.
        offset: `(channels,)`, taken from the data before its precision was lowered.
    """

    padded: Array
    samples: Array
    offset: Array

    @classmethod
    def of(cls, columns: Any, length: int) -> "Recording":
        """Lay out what `as_columns` returned."""
        (samples, channels), dtype = columns.shape, working_type()
        offset = np.zeros(channels, dtype)
        if is_traced(columns):
            padded: Any = jnp.pad(columns.T.astype(dtype), ((0, 0), (0, length - samples)))
        else:
            rows = columns.T
            if samples and not np.can_cast(rows.dtype, dtype):
                rows, offset = _centre_exactly(rows, dtype)
            padded = np.zeros((channels, length), dtype)
            padded[:, :samples] = rows
        return cls(**jax.device_put({"padded": padded, "samples": samples, "offset": offset}))

    @property
    def valid(self) -> Array:
        """`(length,)`: which samples are not padding."""
        # Under a caller's `jit` the count is a constant, and XLA would fold the mask for seconds.
        return jnp.arange(self.padded.shape[1]) < jax.lax.optimization_barrier(self.samples)

    def mean(self) -> Array:
        """Each channel's mean, `(channels,)`."""
        return self.offset + (self.padded / jnp.maximum(self.samples, 1)).sum(1)

    def normalised(self) -> tuple[Array, Array]:
        """The centred signals, scaled so that no square over- or underflows, and their gain."""
        return peak_normalise(centre(self.padded, self.valid))


def peak_normalise(signals: Array, axis: int | None = None) -> tuple[Array, Array]:
    """Divide by the largest magnitude, which gradients treat as a constant, and return it too."""
    peak = jax.lax.stop_gradient(jnp.abs(signals).max(axis, keepdims=axis is not None))
    peak = jnp.where(peak > 0, peak, 1)
    # Through the root, because the derivative of a quotient squares its divisor.
    return signals * jax.lax.rsqrt(peak) * jax.lax.rsqrt(peak), peak


def first_kept(signals: Array, kept: Array) -> Array:
    """The first `kept` sample of each of `(channels, samples)`, `(channels, 1)`."""
    # A sum, since under `vmap` an index becomes a gather that is redone for every sample.
    return jnp.where(jnp.arange(len(kept)) == jnp.argmax(kept), signals, 0).sum(1, keepdims=True)


def centre(signals: Array, kept: Array) -> Array:
    """Remove from `(channels, samples)` the mean of the `kept` samples, and zero the others."""
    # Starting from one of the samples keeps a large offset out of the sum.
    signals = jnp.where(kept, signals - first_kept(signals, kept), 0)
    return jnp.where(kept, signals - (signals / jnp.maximum(kept.sum(), 1)).sum(1)[:, None], 0)


def _centre_exactly(rows: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    rows = np.array(rows, np.float64, order="C")
    offset = rows.mean(1)
    rows -= offset[:, None]
    peak, limits = np.abs(rows).max(), np.finfo(dtype)
    too_large = max(peak, np.abs(offset).max()) > float(limits.max) * float(limits.eps)
    if too_large or 0 < peak < float(limits.tiny) / float(limits.eps):
        raise InputError(
            f"Values of size {peak:.1e} are beyond {dtype}. Rescale them, or enable jax_enable_x64."
        )
    return rows, offset.astype(dtype)
