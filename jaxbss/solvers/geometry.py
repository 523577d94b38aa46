"""Optax transformations for unmixing matrices `(..., sources, channels)`, real or complex.

Leaves with fewer than two axes pass through. `optax.masked` leaves out any others.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxbss.dsp.matrices import orthonormalise
from jaxbss.errors import InputError


def natural_gradient() -> optax.GradientTransformation:
    """Multiply each gradient by `Wᴴ W`, so that a fit goes the same way whatever the mixing.

    Chain it before the optimiser. Amari, "Natural gradient works efficiently in learning", Neural
    Computation, 1998.
    """
    return _on_matrices(lambda gradient, rows: gradient @ rows.mT.conj() @ rows)


def orthogonal_gradient() -> optax.GradientTransformation:
    """Keep the part of each gradient that leaves the rows orthonormal.

    Chain it before the optimiser, and `keep_orthogonal` after. Absil, Mahony and Sepulchre,
    "Optimization Algorithms on Matrix Manifolds", 2008.
    """

    def project(gradient: Array, rows: Array) -> Array:
        overlaps = gradient @ rows.mT.conj()
        return gradient - (overlaps + overlaps.mT.conj()) @ rows / 2

    return _on_matrices(project)


def keep_orthogonal() -> optax.GradientTransformation:
    """End each step at the nearest matrix with orthonormal rows. Chain it last."""
    nearest = jnp.vectorize(orthonormalise, signature="(m,n)->(m,n)")
    return _on_matrices(lambda step, rows: nearest(rows + step) - rows)


def _on_matrices(change: Callable[[Array, Array], Array]) -> optax.GradientTransformation:
    @jax.default_matmul_precision("highest")
    def update(updates: Any, parameters: Any) -> Any:
        if parameters is None:
            raise InputError("This transformation needs the parameters: update(g, state, params).")
        return jax.tree.map(lambda u, p: change(u, p) if p.ndim > 1 else u, updates, parameters)

    return optax.stateless(update)
