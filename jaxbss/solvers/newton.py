"""Damped Newton steps on any pytree, as an optax optimiser."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxbss.errors import InputError
from jaxbss.settings import Setting
from jaxbss.solvers.damping import FIRST_DAMPING, damped_step, next_damping

MOST_PARAMETERS = 4096
_DAMPING = Setting(float, "The first damping, as a share of the mean curvature.", 1e-9, 1e6)
_COLUMNS_AT_ONCE = 64
_TRIALS = 6


def as_real_vector(tree: Any) -> tuple[Array, Callable[[Array], Any]]:
    """All the real and imaginary parts in `tree`, and the function that puts them back."""
    leaves, structure = jax.tree.flatten(tree)
    parts = [(leaf.real, leaf.imag) if jnp.iscomplexobj(leaf) else (leaf,) for leaf in leaves]
    vector, unravel = ravel_pytree(parts)
    return vector, lambda vector: jax.tree.unflatten(
        structure,
        [jax.lax.complex(*part) if len(part) == 2 else part[0] for part in unravel(vector)],
    )


class NewtonState(NamedTuple):
    """The damping that the next step tries first."""

    damping: Array


@functools.cache  # one object for each damping, so that it compiles once
def Newton(damping: float = FIRST_DAMPING) -> optax.GradientTransformationExtraArgs:
    """Newton's method on the exact Hessian, for up to 4,096 real numbers, as an optax optimiser.

    The Hessian's diagonal is raised until it is positive definite and the step lowers the cost,
    and is lowered again after that. Marquardt, "An algorithm for least-squares estimation of
    nonlinear parameters", SIAM J. Appl. Math., 1963.

    Args:
        damping: What is first added to the diagonal, as a share of its size.
    """
    start = functools.partial(_start, _DAMPING.check("damping", damping))
    return optax.GradientTransformationExtraArgs(start, _update)


def _start(damping: float, parameters: Any) -> NewtonState:
    vector = as_real_vector(parameters)[0]
    if len(vector) > MOST_PARAMETERS:
        raise InputError(
            f"Newton takes at most {MOST_PARAMETERS} real parameters, not {len(vector)}. Use "
            "optax.lbfgs()."
        )
    return NewtonState(jnp.asarray(damping, vector.dtype))


def _update(
    updates: Any, state: NewtonState, params: Any, *, value: Array, value_fn: Any, **_: Any
) -> tuple[Any, NewtonState]:
    (point, unravel), gradient = as_real_vector(params), as_real_vector(updates)[0]

    def cost(vector: Array) -> Array:
        return value_fn(unravel(vector))

    unit = jnp.eye(len(point), dtype=point.dtype)
    bend = jax.linearize(jax.grad(cost), point)[1]
    hessian = jax.lax.map(bend, unit, batch_size=min(_COLUMNS_AT_ONCE, len(point)))
    # Without curvature, the damping alone gives a step down the gradient.
    scale = jnp.abs(hessian).max(1)
    scale += 1e-6 * scale.max() + jnp.where(scale.any(), 1e-18, jnp.abs(gradient).max() + 1e-18)
    slack = 4 * jnp.finfo(point.dtype).eps * jnp.abs(value)

    def attempt(damping: Array) -> tuple[Array, Array]:
        step, solved = damped_step(gradient, hessian, damping * scale * unit)
        solved &= (jnp.diag(hessian) + damping * scale > 0).all()
        return step, solved & (cost(jax.lax.stop_gradient(point + step)) <= value + slack)

    damping, _trials = jax.lax.while_loop(
        lambda tried: (tried[1] < _TRIALS) & ~attempt(tried[0])[1],
        lambda tried: (next_damping(tried[0], jnp.array(False)), tried[1] + 1),
        (state.damping, 0),
    )
    step, accepted = attempt(damping)
    return unravel(jnp.where(accepted, step, 0)), NewtonState(next_damping(damping, accepted))
