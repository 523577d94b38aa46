"""Any optax optimiser as a solver."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Literal

from jaxbss.autodiff import with_adjoint
from jaxbss.settings import Alternative

OPTIMISER = Alternative(
    "an optax optimiser, such as optax.adam(1e-2)",
    lambda value: value if hasattr(value, "init") and hasattr(value, "update") else None,
)

_SINGULAR = {"div", "sqrt", "rsqrt", "pow"}


class Step(NamedTuple):
    """Where an optimiser's step leads, and the cost and its slope before it."""

    parameters: Any
    state: Any
    cost: Array
    slope: Any


@functools.cache
def lbfgs() -> Any:
    """The default optimiser. It is one object, so that it compiles once."""
    import optax

    return optax.lbfgs()


def cost_and_slope(cost: Callable[[Any], Array], parameters: Any) -> tuple[Array, Any]:
    """The cost, and the direction of steepest ascent: the conjugate of JAX's complex gradient."""
    value, gradient = jax.value_and_grad(cost)(parameters)
    return value, jax.tree.map(jnp.conj, gradient)


def optimiser_step(
    optimiser: Any, cost: Callable[[Any], Array], parameters: Any, state: Any
) -> Step:
    """One step on any pytree, real or complex. Line searches work."""
    import optax  # slow to import, and most fits have no need

    value, slope = cost_and_slope(cost, parameters)

    def update() -> Any:
        return optax.with_extra_args_support(optimiser).update(
            slope, state, parameters, value=value, grad=slope, value_fn=cost
        )

    updates, after = _made_differentiable(update)
    after = jax.tree.map(lambda new, old: jnp.asarray(new, jnp.result_type(old)), after, state)
    return Step(optax.apply_updates(parameters, updates), after, value, slope)


def _made_differentiable(function: Callable[[], Any]) -> Any:
    """`function()`, which was not written to be differentiated.

    Its loops, which are line searches, count as constants. So does a root or quotient of zero,
    which an optimiser meets in its first step and wherever a gradient vanishes.
    """
    traced, shapes = jax.make_jaxpr(function, return_shape=True)()
    values = dict(zip(traced.jaxpr.constvars, traced.consts, strict=True))

    def read(name: Any) -> Any:
        return name.val if isinstance(name, Literal) else values[name]

    for equation in traced.jaxpr.eqns:
        primitive, operands = equation.primitive, list(map(read, equation.invars))
        if primitive.name == "while":
            operands = jax.lax.stop_gradient(operands)
        elif primitive.name in _SINGULAR:
            operands = _with_finite_gradient(operands)
        results = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
        results = results if primitive.multiple_results else [results]
        values.update(zip(equation.outvars, results, strict=True))
    return jax.tree.unflatten(jax.tree.structure(shapes), map(read, traced.jaxpr.outvars))


_with_finite_gradient = with_adjoint(
    lambda operands: operands,
    lambda moving, _, __, ends: [jnp.where(jnp.isfinite(end), end, 0) for end in moving.of(ends)],
)
