"""Algebra on many tiny matrices at once, shaped `(..., rows, columns, batch)`.

The library's batched routines spend their time on the call per matrix. With the batch last and the
short sums written out, each step here is one vectorised loop.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp.sums import add, contract

# Sums of float32 products are good to about this share of the trace.
ROUNDING = 1e-7
# Above this size, the library's Cholesky factorisation is the faster.
_LARGEST_OWN = 16

State = TypeVar("State")


def power(z: Array) -> Array:
    """The squared modulus, smooth at zero."""
    return z.real**2 + z.imag**2


def identity(like: Array) -> Array:
    """Identity matrices with the shape and type of `like`."""
    return jnp.broadcast_to(jnp.eye(like.shape[-2], dtype=like.dtype)[:, :, None], like.shape)


def adjoint(matrices: Array) -> Array:
    """The conjugate transposes."""
    return matrices.swapaxes(-3, -2).conj()


@jax.jit
def trace(matrices: Array) -> Array:
    """The real parts of the traces, `(..., batch)`."""
    return add(matrices[..., i, i, :].real for i in range(matrices.shape[-2]))


def dot(left: Array, right: Array) -> Array:
    """Sum the products of two `(..., size, batch)` vectors, without conjugation."""
    return contract("...ib,...ib->...b", left, right)


def squared_norm(vectors: Array) -> Array:
    """The squared lengths of `(..., size, batch)` vectors."""
    return dot(vectors, vectors.conj()).real


def matvec(matrices: Array, vectors: Array) -> Array:
    """Multiply `(..., rows, columns, batch)` by `(..., columns, batch)`."""
    return contract("...ikb,...kb->...ib", matrices, vectors)


def matmul(left: Array, right: Array) -> Array:
    """Multiply `(..., rows, inner, batch)` by `(..., inner, columns, batch)`."""
    return contract("...ikb,...kjb->...ijb", left, right)


def pick(array: Array, index: int | Array, axis: int) -> Array:
    """The slice of `array` at `index`, which may be traced, with its axis kept."""
    return jax.lax.dynamic_index_in_dim(array, index, axis % array.ndim)


def sweep(size: int, step: Callable[[int, State], State], state: State) -> State:
    """Run `step` for each index. Unrolling more than a pair only slows compiling."""
    return jax.lax.fori_loop(0, size, step, state, unroll=size <= 2)


@jax.jit
def whitener(covariances: Array) -> Array:
    """The lower-triangular `B` with `B C Bᴴ = I`: the inverse of `C`'s Cholesky factor."""
    size = covariances.shape[-2]
    rows, columns = jnp.arange(size)[:, None, None], jnp.arange(size)[:, None]
    least = ROUNDING * trace(covariances)[..., None, None, :]
    if size > _LARGEST_OWN:
        loaded = jnp.moveaxis(covariances + least * identity(covariances), -1, 0)
        factors = jnp.linalg.cholesky(loaded)
        unit = jnp.broadcast_to(jnp.eye(size, dtype=factors.dtype), factors.shape)
        return jnp.moveaxis(jax.scipy.linalg.solve_triangular(factors, unit, lower=True), 0, -1)

    # Elimination on [C | I] in place: each column of C that is cleared makes room for one of B.
    def eliminate(j: int, work: Array) -> Array:
        row = pick(work, j, -3)
        scale = jax.lax.rsqrt(jnp.maximum(pick(row, j, -2).real, least))
        row = jnp.where(columns == j, 1, row) * scale
        below = jnp.where(columns == j, 0, work) - pick(work, j, -2) * scale * row
        return jnp.where(rows > j, below, jnp.where(rows == j, row * (columns <= j), work))

    return sweep(size, eliminate, covariances)


@jax.jit
def invert(matrices: Array) -> tuple[Array, Array]:
    """The inverses of `(size, size, batch)` matrices, and the logarithms of `|det|²`."""
    size = matrices.shape[0]
    if size == 2:
        (a, b), (c, d) = matrices
        determinant = a * d - b * c
        adjugate = jnp.stack([jnp.stack([d, -b]), jnp.stack([-c, a])])
        return adjugate * (determinant.conj() / power(determinant)), jnp.log(power(determinant))

    rows = jnp.arange(size)[:, None, None]

    # Gauss-Jordan elimination on [A | I], with partial pivoting.
    def eliminate(j: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        work, log_determinant = state
        best = rows == jnp.argmax(jnp.where(rows >= j, power(pick(work, j, 1)), -1), axis=0)
        row = add(jnp.where(best[i], work[i], 0) for i in range(size))
        pivot = pick(row, j, 0)
        row = row * (pivot.conj() / power(pivot))
        work = jnp.where(best, pick(work, j, 0), work)
        work = jnp.where(rows == j, row, work - pick(work, j, 1) * row)
        return work, log_determinant + jnp.log(power(pivot[0]))

    augmented = jnp.concatenate([matrices, identity(matrices)], axis=1)
    work, log_determinant = sweep(size, eliminate, (augmented, jnp.zeros_like(matrices[0, 0].real)))
    return work[:, size:], log_determinant


def invert_any(matrices: Array) -> tuple[Array, Array]:
    """`invert` for complex matrices that may be singular. Those get a huge, finite inverse."""
    size = jax.lax.stop_gradient(jnp.sqrt(squared_norm(matrices)))
    shift = 3 * jnp.finfo(size.dtype).eps * size[:, None] + 1e-9
    return invert(matrices + (1 + 1j) * shift * identity(matrices))
