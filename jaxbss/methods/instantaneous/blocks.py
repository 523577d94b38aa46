"""Methods that tell sources apart by where their power lies, in time or in time and frequency."""

import dataclasses
import math
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.diagonality import block_likelihood, transformed
from jaxbss.dsp.chunks import chunk_size, lagged_sums
from jaxbss.errors import InputError
from jaxbss.memory import check_memory
from jaxbss.methods.base import Shape
from jaxbss.methods.instantaneous.base import Fit, InstantaneousMethod, Whitened, unit_rows
from jaxbss.methods.instantaneous.identifiability import alike, squared_distances
from jaxbss.pytree import pytree
from jaxbss.settings import Setting
from jaxbss.solvers.diagonaliser import STRETCHING, first_rotation

WINDOW = Setting(int, "Samples in a block.", 2, 2**24)
BANDS = Setting(int, "Equal bands of frequency in each block.", 1, 1024)

# White noise this far below the signals keeps the logarithm of a silent block finite.
_LOADING = 1e-5
_MOST_SHARING = 30
_USUAL_BANDS, _SAMPLES_PER_SOURCE, _LEAST_BLOCKS = 16, 4, 4


@pytree
class Pham(InstantaneousMethod):
    """Maximum likelihood for sources whose levels change, such as panned speech.

    Pham and Cardoso, "Blind separation of instantaneous mixtures of nonstationary sources", IEEE
    Trans. Signal Processing, 2001, after Matsuoka, Ohya and Kawamoto, Neural Networks, 1995.
    """

    name: ClassVar[str] = "pham"
    assumption: ClassVar[str] = "two or more of them are steady, or rise and fall together"

    window: int | None = WINDOW.field(None)

    @property
    def tiles(self) -> int:
        """How many covariances each block gives."""
        return 1

    def resolve(self, shape: Shape) -> Self:
        if self.window is not None and (
            self.window % self.tiles or 2 * self.window > shape.samples
        ):
            multiple = f", and a multiple of its {self.tiles} bands" * (self.tiles > 1)
            raise InputError(
                f"window must be at most half of the {shape.samples} samples{multiple}, not "
                f"{self.window}."
            )
        # As many tiles as there are samples in one balances their errors against their detail.
        tile = max(math.sqrt(shape.samples) / 2, _SAMPLES_PER_SOURCE * shape.sources)
        tile = max(min(tile, shape.samples / (_LEAST_BLOCKS * self.tiles)), 1)
        window = self.window or self.tiles * 2 ** round(math.log2(tile))
        needed = 16 * shape.sources**2 * self.tiles * shape.samples / window
        check_memory(needed, "Lengthen the window.")
        return dataclasses.replace(super().resolve(shape), window=window)

    def fit(self, problem: Whitened) -> Fit:
        covariances, shares = self._covariances(problem)
        unmixing, history = STRETCHING.optimum(
            block_likelihood,
            (covariances, shares),
            lambda: problem.start(False, first_rotation(covariances * jnp.sqrt(shares)[:, None])),
            **self.limits(problem),
        )
        levels = jnp.log(transformed(covariances, unmixing)[1])
        levels = (levels - (levels @ shares)[:, None]) * jnp.sqrt(shares * problem.white.samples)
        distances = squared_distances(levels) / 4
        return Fit(
            unmixing,
            history,
            alike(distances / self._sharing(problem, unmixing), (shares > 0).sum()),
        )

    def _sharing(self, problem: Whitened, unmixing: Array) -> Array:
        """How many samples of each pair of outputs are worth one independent sample."""
        if self.tiles > 1:
            return jnp.array(1.0)
        white, rows = jax.lax.stop_gradient((problem.white, unit_rows(unmixing)))
        memory = transformed(lagged_sums(white.signals, range(1, 2)).swapaxes(0, 1), rows)[1]
        decay = jnp.minimum((memory / white.samples) ** 2, 0.9999)
        sharing = jnp.minimum((1 + decay) / (1 - decay), _MOST_SHARING)
        return jnp.minimum(sharing, sharing.T)

    def _covariances(self, problem: Whitened) -> tuple[Array, Array]:
        """The tiles' covariances, `(sources, tiles, sources)`, and their shares of the samples."""
        (signals, kept, *_), window = problem.white, self.window or 0
        size, length = signals.shape

        def of_block(start: Array) -> tuple[Array, Array]:
            times = start + jnp.arange(window)
            block = signals.at[:, times].get(mode="fill", fill_value=0, indices_are_sorted=True)
            inside = kept.at[times].get(mode="fill", fill_value=0)
            # Digital silence is a constant once the mean is gone, and says nothing of the sources.
            sounding = inside[1:] @ (jnp.abs(jnp.diff(block)).max(0) > 1e-6)
            if self.tiles > 1:
                block = jax.scipy.fft.dct(block, norm="ortho")
            block = block.reshape(size, self.tiles, -1)
            samples = inside.sum() / self.tiles
            covariances = jnp.einsum("ibt,jbt->bij", block, block) / jnp.maximum(samples, 1e-3)
            return covariances, jnp.full(self.tiles, sounding)

        batch = max(chunk_size(length, size) // window, 1)
        covariances, shares = jax.lax.map(of_block, jnp.arange(0, length, window), batch_size=batch)
        covariances += _LOADING * jnp.eye(size, dtype=signals.dtype)
        return covariances.reshape(-1, size, size).swapaxes(0, 1), shares.ravel() / jnp.maximum(
            shares.sum(), 1
        )


@pytree
class STFD(Pham):
    """Joint diagonalisation of spatial time-frequency distributions, for chirps and for audio.

    Belouchrani and Amin, "Blind source separation based on time-frequency signal representations",
    IEEE Trans. Signal Processing, 1998. The distribution is a smoothed spectrogram, and the cost is
    that of `pham`.
    """

    name: ClassVar[str] = "stfd"
    assumption: ClassVar[str] = "two or more of them are alike in both time and frequency"

    bands: int = BANDS.field(_USUAL_BANDS)

    @property
    def tiles(self) -> int:
        return self.bands
