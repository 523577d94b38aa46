"""Reduce a recording to the correlations that the decorrelation cost needs."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.costs.decorrelation import Correlations
from jaxbss.dsp import fir, small
from jaxbss.dsp.correlations import equal_blocks, lagged_products
from jaxbss.dsp.segmentation import DETECTORS, single_source_runs
from jaxbss.errors import InputError
from jaxbss.pytree import is_traced
from jaxbss.settings import Alternative, Setting
from jaxbss.signals import Recording, as_columns, centre, padded_length, working_type


def _noise_array(value: Any) -> Any:
    if isinstance(value, str) or not np.ndim(value):
        return None
    columns = as_columns(value, "noise")
    if np.ndim(value) == 1:
        if not is_traced(columns) and (columns < 0).any():
            raise InputError("A one-dimensional noise is a variance per channel, so not negative.")
        return columns[:, 0].astype(working_type())
    return (columns - columns.mean(0)).astype(working_type())


TAPS = Setting(int, "The length of the unmixing filters.", 1, 2**16)
LAGS = Setting(int, "Cross-correlations are summed over lags up to this in size.", 0, 2**17)
BLOCKS = Setting(int, "Stretches of the input that each get their own correlations.", 1, 4096)
SEGMENTATION = Setting(
    str,
    "Blocks of equal length, or the runs in which a detector finds a source silent.",
    choices=("equal", *DETECTORS),
)
NOISE = Setting(
    float,
    "The variance of sensor noise, to subtract if given. Python also takes an array of them, or a "
    "stretch of noise.",
    0,
    other=Alternative("(in Python) an array", _noise_array),
)
WINDOW = Setting(int, "STFT window in samples, a multiple of 4.", 16, 2**18)


class Sums(NamedTuple):
    """Each block's sums of lagged products, and how many samples it has."""

    products: Array  # (blocks, channels, channels, 2 reach + 1)
    counts: Array  # (blocks,)

    @classmethod
    def of(
        cls,
        signals: Array,
        kept: Array,
        reach: int,
        blocks: int = 1,
        segmentation: str = "equal",
        frame: int = 0,
    ) -> Self:
        """From `(channels, length)`, which is zero where not `kept`."""
        if segmentation == "equal":
            stretches, inside = equal_blocks(signals, kept, blocks)
            return cls(lagged_products(stretches, reach), inside.sum(1))
        labels = single_source_runs(DETECTORS[segmentation], signals, kept, frame, blocks)
        products, counts = jax.lax.map(
            lambda m: (lagged_products(signals * (labels == m), reach), (labels == m).sum()),
            jnp.arange(blocks),
        )
        return cls(products, counts)

    @property
    def reach(self) -> int:
        """The largest lag."""
        return self.products.shape[-1] // 2

    def biased(self) -> Array:
        """Correlations that shrink with the lag, and so are positive definite."""
        return self.products / jnp.maximum(self.counts, 1)[:, None, None, None]

    def unbiased(self) -> Array:
        """Correlations, each the mean of its own products."""
        terms = self.counts[:, None] - np.abs(np.arange(-self.reach, self.reach + 1))
        return self.products / jnp.maximum(terms, 1)[:, None, None]

    def powers(self) -> Array:
        """Each block's total power, never zero, shaped to divide its correlations."""
        powers = jnp.trace(self.biased()[..., self.reach], axis1=1, axis2=2)
        return (powers + 1e-6 * powers.mean() + 1e-15)[:, None, None, None]

    def less_noise(self, noise: Array | None, project: Array, taps: Array | None = None) -> Array:
        """`unbiased`, less the noise's. These are the sums of `project @ x`, filtered by `taps`."""
        if noise is None:
            return self.unbiased()
        if taps is None:
            by_lag = noise_correlations(noise, project, self.reach)
        else:
            reach = self.reach + len(taps) - 1
            size = fir.fast_size(2 * reach + 1)
            spectra = fir.response(noise_correlations(noise, project, reach), size, -reach)
            spectra *= small.power(fir.response(taps, size))
            by_lag = fir.lags_of(spectra, -self.reach, 2 * self.reach + 1)
        return self.unbiased() - (self.counts > 0)[:, None, None, None] * by_lag


def noise_correlations(noise: Array, project: Array, reach: int) -> Array:
    """The correlations of `project @ noise`, `(channels, channels, 2 reach + 1)`."""
    if jnp.ndim(noise) == 2:
        return Sums.of(project @ noise.T, jnp.ones(len(noise), bool), reach).unbiased()[0]
    white = project * noise @ project.T
    return jnp.pad(white[..., None], ((0, 0), (0, 0), (reach, reach)))


def check_noise_channels(noise: Any, channels: int) -> None:
    """Refuse noise that does not suit the channels."""
    shape = np.shape(noise)
    if shape and shape[-1] != channels:
        raise InputError(
            f"noise has shape {shape}. Give a variance, {channels} of them, or a stretch of shape "
            f"(samples, {channels})."
        )


def check_noise_level(noise: Any, columns: Any) -> None:
    """Refuse noise that would leave nothing of a channel of `(samples, channels)`."""
    if noise is None or is_traced((noise, columns)):
        return
    stated = np.var(noise, 0, float) if np.ndim(noise) == 2 else np.asarray(noise, float)
    stated, found = np.broadcast_arrays(stated, np.var(columns, 0, float))
    for channel in np.flatnonzero((stated >= found) & (found > 0)):
        raise InputError(
            f"noise has a variance of {stated[channel]:.3g} in channel {channel}, where the whole "
            f"input has {found[channel]:.3g}. Give a variance, in the input's units."
        )


def check_noise_length(noise: Any, reach: int) -> None:
    """Refuse a stretch of noise that is too short for the lags."""
    if np.ndim(noise) == 2 and len(noise) <= 2 * reach:
        raise InputError(f"noise has {len(noise)} samples, where these lags need over {2 * reach}.")


def check_reach(samples: int, blocks: int, reach: int, frame: int | None) -> None:
    """Refuse blocks, or a detector's frames, that are too short for the lags."""
    if frame is not None and not 2 * reach < frame <= samples // 3:
        raise InputError(
            f"To find blocks for these lags and taps, window must be over {2 * reach} and at most "
            f"a third of the {samples} samples, not {frame}."
        )
    if frame is None and samples // blocks <= 2 * reach:
        raise InputError(
            f"The input is too short: {blocks} block(s) of {samples // blocks} samples, where "
            f"these lags and taps need over {2 * reach} in each. Use fewer blocks, lags or taps."
        )


def correlations(
    x: Any,
    *,
    taps: int,
    lags: int,
    blocks: int = 1,
    segmentation: str = "equal",
    window: int = 512,
    noise: Any = None,
) -> Correlations:
    """Compute by FFT, once, all that `cross_correlation` needs of `(samples, channels)`.

    Args:
        taps: The longest filters that the cost will be given.
        lags: The cost sums over lags from `-lags` to `lags`.
        blocks: How many stretches get their own correlations.
        segmentation: `"equal"`, or the detector that finds them, in frames of `window` samples.
        noise: Subtracted: a variance, one per channel, or a `(samples, channels)` stretch of noise.
    """
    columns = as_columns(x)
    taps, lags = TAPS.check_static("taps", taps), LAGS.check_static("lags", lags)
    blocks, window = BLOCKS.check_static("blocks", blocks), WINDOW.check_static("window", window)
    segmentation = SEGMENTATION.check("segmentation", segmentation)
    noise = None if noise is None else NOISE.check("noise", noise)
    samples, channels = columns.shape
    if channels > samples:
        raise InputError(f"x has shape {columns.shape}. Transpose it to (samples, channels).")
    check_reach(samples, blocks, lags + taps - 1, None if segmentation == "equal" else window)
    check_noise_channels(noise, channels)
    check_noise_length(noise, lags + taps - 1)
    check_noise_level(noise, columns)
    recording = Recording.of(columns, padded_length(samples))
    return _reduce(recording, noise, taps, lags, blocks, segmentation, window)


@jax.jit(static_argnums=(2, 3, 4, 5, 6))
@jax.default_matmul_precision("highest")
def _reduce(
    recording: Recording,
    noise: Array | None,
    taps: int,
    lags: int,
    blocks: int,
    segmentation: str,
    frame: int,
) -> Correlations:
    signals = centre(recording.padded, recording.valid)
    sums = Sums.of(signals, recording.valid, lags + taps - 1, blocks, segmentation, frame)
    unit = jnp.eye(len(signals), dtype=signals.dtype)
    return Correlations.of(sums.less_noise(noise, unit), taps, lags)
