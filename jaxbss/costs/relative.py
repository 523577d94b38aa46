"""What a cost of an unmixing matrix `W` tells its solver: derivatives in `E`, at `(I + E) W`.

Cardoso and Laheld, "Equivariant adaptive source separation", IEEE Trans. Signal Processing, 1996.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp.chunks import Sums, chunk_size, sum_chunks
from jaxbss.dsp.kernel import kernel

_LEAST_TRANSPOSED = 24


class White(NamedTuple):
    """Signals of zero mean and unit covariance."""

    signals: Array  # (sources, length), zero where not kept
    kept: Array  # (length,), 1 or 0
    samples: Array  # how many are kept
    columns: Array | None  # the transpose, where products are faster that way

    @classmethod
    def of(cls, signals: Array, kept: Array) -> "White":
        """Lay out `(sources, length)` for passes over it."""
        sources, length = signals.shape
        transposed = sources >= _LEAST_TRANSPOSED and chunk_size(length, sources) == length
        columns = kernel(jnp.transpose)(signals) if transposed else None
        return cls(signals, kept, jnp.maximum(kept.sum(), 1), columns)

    def thinned(self, samples: int) -> "White":
        """About that many samples, evenly spread. They are the same however these are padded."""
        stride = 2 ** (len(self.kept) - 1).bit_length() // samples
        if stride < 4:
            return self
        # An odd stride is less likely to keep step with a periodic source.
        stride -= 1 - stride % 2
        return White.of(self.signals[:, ::stride], self.kept[::stride])

    def mean(self, function: Callable[..., Sums], rows: int | None = None) -> Sums:
        """Sums that `function(signals, kept)` gives for each chunk, as means over all samples."""
        sums = sum_chunks(function, self.signals, self.kept, rows=rows)
        return jax.tree.map(lambda total: total / self.samples, sums)


class Local(NamedTuple):
    """A cost near one unmixing matrix. It is `signs @ terms + rest`.

    Attributes:
        terms, signs: `(sources,)`. A cost that picks each source's density does it by `signs`.
        gradient: `(sources, sources)`.
        curvature: `(sources, sources)`, roughly the second derivative in each entry of `E`. The
            coupling of opposite entries is left to the solver.
    """

    terms: Array
    signs: Array
    rest: Array
    gradient: Array
    curvature: Array

    @classmethod
    def plain(cls, cost: Array, gradient: Array, curvature: Array) -> "Local":
        """A cost that picks nothing."""
        zeros = jnp.zeros(len(gradient), gradient.dtype)
        return cls(zeros, zeros, cost, gradient, curvature)

    def cost(self, signs: Array | None = None) -> Array:
        """The cost, under its own `signs` or others."""
        return (self.terms * (self.signs if signs is None else signs)).sum() + self.rest


def log_volume(unmixing: Array) -> Array:
    """`log |det|` of a square matrix. Its relative gradient is the identity."""
    return jnp.linalg.slogdet(unmixing)[1]
