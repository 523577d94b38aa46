"""Functions of one real matrix, whose derivatives stay finite at repeated eigenvalues."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.dsp.kernel import kernel
from jaxbss.dsp.sums import add

_MOST_TERMS = 8
_HALVINGS = 8
# Beyond this gain a Newton-Schulz step would shrink the largest singular value into the rounding.
_MOST_GAIN = 1.69


def written_out(left: Array, right: Array) -> Array:
    """`left @ right`, as a sum that fuses with its neighbours if there are few terms."""
    if len(right) > _MOST_TERMS:
        return left @ right
    return add(left[:, index, None] * row for index, row in enumerate(right))


def times(left: Array, right: Array) -> Array:
    """The product of two small matrices. Under `vmap`, `@` takes a hundred times as long."""
    return left @ right if len(right) > _MOST_TERMS else _alone(left, right)


_alone = kernel(written_out)


def orthonormalise(matrix: Array, least: float = 1e-5) -> Array:
    """The nearest orthogonal matrix, `(M Mᵀ)^(-1/2) M`, by scaled Newton-Schulz steps.

    It is exact if no singular value is under `least` times the Frobenius norm. Chen and Chow, "A
    stable scaling of Newton-Schulz for improving the sign function computation", 2014.
    """
    gains = []
    while least < 1 - jnp.finfo(matrix.dtype).eps:
        gains.append(min(math.sqrt(3 / (1 + least + least**2)), _MOST_GAIN))
        least = gains[-1] * least * (3 - (gains[-1] * least) ** 2) / 2
    matrix *= jax.lax.rsqrt((matrix * matrix.conj()).real.sum() + 1e-30)
    schedule = np.array([*gains, 1], matrix.dtype)
    return jax.lax.scan(lambda m, gain: (straighten(gain * m), None), matrix, schedule)[0]


def straighten(matrix: Array) -> Array:
    """One Newton-Schulz step, which squares a small departure from orthogonality."""
    return 1.5 * matrix - 0.5 * times(times(matrix, matrix.T.conj()), matrix)


def expm1(matrix: Array) -> Array:
    """The matrix exponential less the identity, for norms of up to about 100."""
    small = matrix / 2**_HALVINGS
    square = times(small, small)
    excess = small + square / 2 + times(square, small / 6 + square / 24)
    return jax.lax.fori_loop(0, _HALVINGS, lambda _, e: 2 * e + times(e, e), excess)


def eigenvectors(symmetric: Array) -> Array:
    """The eigenvectors as rows, largest eigenvalue first."""
    values, vectors = jnp.linalg.eigh(jax.lax.stop_gradient(symmetric))
    return _following(symmetric, vectors.T[::-1], values[::-1])


def principal_axes(factor: Array) -> Array:
    """The `eigenvectors` of `factor @ factor.T`, without squaring its condition number."""
    vectors, sizes, _ = jnp.linalg.svd(jax.lax.stop_gradient(factor))
    values = jnp.pad(sizes**2, (0, len(factor) - len(sizes)))
    return _following(factor @ factor.T, vectors.T, values)


@jax.custom_jvp
def _following(symmetric: Array, vectors: Array, values: Array) -> Array:
    """`vectors`, which are those of `symmetric`, with their derivative."""
    return vectors


@_following.defjvp
def _turn(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    _, vectors, values = primals
    gaps, sizes = values[:, None] - values, jnp.abs(values)
    # Within a repeated eigenvalue any basis will do, so this one is held still.
    distinct = jnp.abs(gaps) > 10 * jnp.finfo(values.dtype).eps * (sizes[:, None] + sizes) + 1e-30
    rates = jnp.where(distinct, 1 / jnp.where(distinct, gaps, 1), 0)
    change = vectors @ (tangents[0] + tangents[0].T) @ vectors.T / 2
    return vectors, (rates * change) @ vectors
