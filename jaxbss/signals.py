"""The boundary between users' `(samples, channels)` arrays and the layout used inside."""

from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint

from jaxbss.errors import InputError
from jaxbss.pytree import is_traced, pytree

LENGTHS_PER_OCTAVE = 8
_SHORTEST = 256
# Values that are converted at once, so that transposing them stays in the cache.
_STRETCH = 2**16
# JAX on a CPU takes over a buffer that is aligned to this many bytes, and copies any other.
_ALIGNMENT = 64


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
            f"The {name} is a file name, not samples. Read it first: audio by "
            f"soundfile.read({str(x)!r}), and EEG by mne.io.read_raw, for jaxbss.interop.fit_mne."
        )
    if type(x).__module__.startswith("mne."):
        raise InputError(f"The {name} is MNE's {type(x).__name__}. Use jaxbss.interop.fit_mne.")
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
            f"The {name} has shape {array.shape}, not (samples, channels). Join epochs end to end "
            "for one fit, or use jax.vmap for a fit each."
        )
    return array[:, None] if array.ndim == 1 else array


def require_finite(array: Any, name: str = "input", start: int = 0) -> Any:
    """Return `(samples, columns)`, which begin at sample `start`, or say where it is not finite."""
    if not is_traced(array) and not np.isfinite(array).all():
        sample, channel = np.argwhere(~np.isfinite(array))[0]
        raise InputError(
            f"The {name} has {array[sample, channel]} at sample {start + sample} of channel "
            f"{channel} (counting from 0). Replace or remove such samples."
        )
    return array


def as_mask(mask: Any, samples: int) -> Any:
    """Check that `mask` is a flag for each sample."""
    mask = mask if is_traced(mask) else np.asarray(mask)
    if mask.shape != (samples,) or mask.dtype != bool:
        raise InputError(
            f"mask must be {samples} booleans, True for samples to leave out, not {mask.dtype} of "
            f"shape {mask.shape}."
        )
    return mask


def as_block(block: Any, channels: int) -> Any:
    """Check that `block` is some samples of a stream of that many `channels`."""
    block = as_columns(block, "block")
    if block.shape[1] != channels:
        raise InputError(
            f"The stream has {channels} channels, so a block is (samples, {channels}), not "
            f"{block.shape}. One sample is x[None]."
        )
    return block


def spans_of(flags: np.ndarray) -> list[slice]:
    """Each unbroken run of true `flags`."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return list(map(slice, edges[::2], edges[1::2]))


def padded_length(samples: int, per_octave: int = LENGTHS_PER_OCTAVE) -> int:
    """Round up to one of a few lengths, so that a new recording is seldom a new compilation."""
    samples = max(samples, _SHORTEST)
    step = 2 ** ((samples - 1).bit_length() - 1) // per_octave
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
        offset: `(2, channels)`. Their sum is a typical sample, which was taken from the data
            before its precision was lowered.
    """

    padded: Array
    samples: Array
    offset: Array

    @classmethod
    def of(cls, columns: Any, length: int) -> "Recording":
        """Lay out what `shaped_as_columns` returned, and refuse it if it is not finite."""
        samples, dtype = len(columns), working_type()
        if is_traced(columns):
            columns = columns.astype(dtype)
            typical = jax.lax.stop_gradient(_typical_row(jnp, columns))
            padded = jnp.pad((columns - typical).T, ((0, 0), (0, length - samples)))
            # XLA would otherwise put off the transposition, and keep a copy in each layout.
            padded = with_layout_constraint(padded, Layout((0, 1)))
            offset = jnp.stack([typical, 0 * typical])
            return cls(padded=padded, samples=jnp.int32(samples), offset=offset)
        padded, offset = _lay_out(columns, length, dtype)
        recording = cls(padded=padded, samples=cast(Array, np.int32(samples)), offset=offset)
        # A small one reaches a compiled program sooner as it is.
        return jax.device_put(recording) if columns.size > _STRETCH else recording

    @property
    def valid(self) -> Array:
        """`(length,)`: which samples are not padding."""
        # Under a caller's `jit` the count is a constant, and XLA would fold the mask for seconds.
        return jnp.arange(self.padded.shape[1]) < jax.lax.optimization_barrier(self.samples)

    def mean(self) -> Array:
        """Each channel's mean, `(channels,)`."""
        return self.offset.sum(0) + (self.padded / jnp.maximum(self.samples, 1)).sum(1)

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


def in_two_parts(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`values` rounded to `dtype`, stacked on what that rounding lost."""
    high = values.astype(dtype)
    return np.array([high, values - high], dtype)


def _typical_row(library: Any, columns: Any) -> Any:
    """The median of a few samples, which an artefact does not move."""
    few = library.sort(columns[:: max(len(columns) // 5, 1)], axis=0)
    return few[len(few) // 2] if len(few) else few.sum(0)


def _lay_out(columns: np.ndarray, length: int, dtype: np.dtype) -> tuple[Any, Any]:
    """`Recording.padded` and `.offset`, in one pass and with no other copy of the data."""
    samples, channels = columns.shape
    size, narrowed = channels * length * dtype.itemsize, not np.can_cast(columns.dtype, dtype)
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    padded = np.ndarray((channels, length), dtype, memory, -memory.ctypes.data % _ALIGNMENT)
    typical = _typical_row(np, columns).astype(np.float64 if narrowed else dtype)
    step, peak = max(_STRETCH // max(channels, 1), 1), 0.0
    with np.errstate(all="ignore"):
        for start in range(0, samples, step):
            span = slice(start, min(start + step, samples))
            part = np.subtract(columns[span].T, typical[:, None], out=padded[:, span])
            peak = np.maximum(peak, np.abs(part).max())
    limits = np.finfo(dtype)
    least, most = float(limits.tiny) / float(limits.eps), float(limits.max) * float(limits.eps)
    if not (least <= float(peak) <= most and float(np.abs(typical).max()) <= most):
        extent = float(np.abs(require_finite(columns) - typical).max(initial=0))
        largest = max(extent, float(np.abs(typical).max(initial=0)))
        if not np.isfinite(peak) or (narrowed and (largest > most or 0 < extent < least)):
            raise InputError(
                f"Values of size {largest:.1e} are beyond {dtype}. Rescale them, or enable "
                "jax_enable_x64."
            )
    return padded, in_two_parts(typical, dtype)
