"""Levenberg and Marquardt's damping of a Newton step."""

import jax
import jax.numpy as jnp
from jax import Array

FIRST_DAMPING = 1e-2
_LEAST, _MOST = 1e-9, 1e6
_RIDGE = 1e-6  # of the diagonal, for float32


def damped_step(gradient: Array, curvature: Array, damping: Array) -> tuple[Array, Array]:
    """Solve `(curvature + damping) step = -gradient`, and say if that was positive definite.

    Coordinates with no curvature do not move.
    """
    matrix = curvature + damping
    diagonal = jnp.diag(matrix)
    moving = diagonal > 1e-20
    scale = jnp.where(moving, jax.lax.rsqrt(jnp.where(moving, diagonal, 1)), 0)
    matrix = matrix * scale * scale[:, None] + jnp.diag(jnp.where(moving, _RIDGE, 1))
    factor = jax.lax.linalg.cholesky(jax.lax.stop_gradient(matrix), symmetrize_input=False)
    solved = jnp.isfinite(factor[-1, -1])
    unit = jnp.eye(len(matrix), dtype=matrix.dtype)
    factor = jnp.where(solved, factor, unit)
    # Differentiated as a linear solve, since a failed factorisation has NaN for a derivative.
    step = jax.lax.custom_linear_solve(
        lambda vector: matrix @ vector,
        jnp.where(solved, -gradient * scale, 0),
        lambda _, target: jax.scipy.linalg.cho_solve((factor, True), target),
        symmetric=True,
    )
    return step * scale, solved


def next_damping(damping: Array, accepted: Array) -> Array:
    """Less after a step that was accepted, and more after one that was not."""
    return jnp.clip(damping * jnp.where(accepted, 0.2, 4), _LEAST, _MOST)
