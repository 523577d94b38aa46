"""Joint diagonalisation of a set of symmetric matrices, `(channels, matrices, channels)`."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from jaxbss.costs.diagonality import off_diagonal
from jaxbss.dsp.matrices import eigenvectors
from jaxbss.solvers.loop import History
from jaxbss.solvers.quasi_newton import QuasiNewton

TURNING = QuasiNewton(orthogonal=True, least_curvature=1e-9, graded=True)
STRETCHING = QuasiNewton(orthogonal=False, least_curvature=1e-3, graded=True)


def first_rotation(matrices: Array) -> Array:
    """A start that needs no seed: the eigenvectors of the sum of the matrices' squares."""
    rows = matrices.reshape(len(matrices), -1)
    return eigenvectors(rows @ rows.T)


def diagonalise(
    matrices: Array, start: Callable[[], Array], **limits: Any
) -> tuple[Array, History]:
    """The rotation that leaves the least sum of squares off the diagonals."""
    matrices *= jax.lax.rsqrt((matrices**2).sum() + 1e-30)
    return TURNING.optimum(off_diagonal, matrices, start, **limits)
