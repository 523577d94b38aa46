"""What keeps decorrelating filters `(outputs, channels, taps)` from shrinking to zero."""

import abc

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.dsp.small import ROUNDING
from jaxbss.pytree import pytree, static


@pytree
class Constraint(abc.ABC):
    """A set of filters, with coordinates `(outputs, freedom)` around each of its points."""

    @abc.abstractmethod
    def origin(self, filters: Array) -> Array:
        """Zero coordinates."""

    @abc.abstractmethod
    def tangent(self, filters: Array, step: Array) -> Array:
        """The change of `filters` for a `step` in the coordinates. It is linear in `step`."""

    @abc.abstractmethod
    def restore(self, filters: Array) -> Array:
        """Return to the set after a step along a tangent."""

    @abc.abstractmethod
    def best_row(self, filters: Array, row: Array, curvature: Array) -> Array:
        """`filters` with the `row` that minimises `wᵀ curvature w`."""


@pytree
class FixedTaps(Constraint):
    """Output `i` keeps its filter on channel `i`: all of it, or only the tap at `delay`."""

    whole: bool = static()
    delay: int = static()

    def _free(self, filters: Array) -> np.ndarray:
        """Indices into each flattened row, `(outputs, freedom)`."""
        outputs, _, taps = filters.shape
        fixed = np.eye(outputs, dtype=bool)[..., None] & (
            self.whole | (np.arange(taps) == self.delay)
        )
        return np.nonzero(~fixed.reshape(outputs, -1))[1].reshape(outputs, -1)

    def origin(self, filters: Array) -> Array:
        return jnp.zeros(self._free(filters).shape, filters.dtype)

    def tangent(self, filters: Array, step: Array) -> Array:
        # Each row's fixed taps are one run, so this is slicing, which a scatter is slower than.
        taps = filters.shape[-1]
        offset, gap = (0, taps) if self.whole else (self.delay, 1)
        rows = [
            jnp.concatenate(
                [row[: i * taps + offset], jnp.zeros(gap, row.dtype), row[i * taps + offset :]]
            )
            for i, row in enumerate(step)
        ]
        return jnp.stack(rows).reshape(filters.shape)

    def restore(self, filters: Array) -> Array:
        return filters

    def best_row(self, filters: Array, row: Array, curvature: Array) -> Array:
        free, taps = jnp.asarray(self._free(filters))[row], filters[row].ravel()
        factor = jax.scipy.linalg.cho_factor(_loaded(curvature[free][:, free]))
        step = jax.scipy.linalg.cho_solve(factor, curvature[free] @ taps)
        return filters.at[row].set(taps.at[free].add(-step).reshape(filters.shape[1:]))


@pytree
class UnitRows(Constraint):
    """Each flattened row has `wᵀ metric w = 1`: unit norm, or unit output power."""

    metric: Array

    def origin(self, filters: Array) -> Array:
        return jnp.zeros((len(filters), len(self.metric)), filters.dtype)

    def tangent(self, filters: Array, step: Array) -> Array:
        # Such a step only lengthens a row, so restoring it cannot raise the cost.
        rows = filters.reshape(step.shape)
        return (step - rows * (step @ self.metric * rows).sum(1)[:, None]).reshape(filters.shape)

    def restore(self, filters: Array) -> Array:
        rows = filters.reshape(len(filters), -1)
        return filters * jax.lax.rsqrt((rows @ self.metric * rows).sum(1) + 1e-20)[:, None, None]

    def best_row(self, filters: Array, row: Array, curvature: Array) -> Array:
        unit = jnp.eye(len(self.metric), dtype=filters.dtype)
        factor = jnp.linalg.cholesky(_loaded(self.metric))
        whitener = jax.scipy.linalg.solve_triangular(factor, unit, lower=True)
        least = jnp.linalg.eigh(whitener @ curvature @ whitener.T)[1][:, 0] @ whitener
        least *= jnp.where(least @ self.metric @ filters[row].ravel() < 0, -1, 1)
        return self.restore(filters.at[row].set(least.reshape(filters.shape[1:])))


def _loaded(matrix: Array) -> Array:
    return matrix + (2 * ROUNDING * jnp.trace(matrix) + 1e-20) * jnp.eye(
        len(matrix), dtype=matrix.dtype
    )
