"""Control over what XLA fuses, and what it skips."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata

from jaxbss.autodiff import Moving, vjp_at, with_adjoint

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compile a function of arrays on its own, so that its inputs and outputs are written out.

    XLA's CPU backend otherwise fuses a loop with the reshape before a matrix product, which stops
    it being vectorised, and recomputes short sums for each of their readers. Either costs up to ten
    times. `optimization_barrier` would do, but JAX 0.10 drops it before fusing. The gradient is a
    kernel too, which keeps nothing but the inputs.
    """

    def pull(moving: Moving, arguments: Any, _: None, cotangent: Any) -> list[Array]:
        return apart(functools.partial(vjp_at, moving, function))(arguments, cotangent)

    return functools.wraps(function)(with_adjoint(apart(function), pull))


def apart(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A `kernel` that leaves its gradient to the caller."""
    compiled = jax.jit(function)

    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        result = compiled(*args, **kwargs)
        if jax.default_backend() != "cpu":
            return result
        return set_xla_metadata(result, inlineable="false")

    return call


def only_if(
    needed: Array, compute: Callable[[Array], Array], operand: Array, otherwise: Array
) -> Array:
    """`compute(operand)` if `needed`. It has no derivative.

    Under `vmap` a `cond` always runs both branches, but a loop is skipped if no member needs it.
    """

    def once(state: tuple[Array, Array]) -> tuple[Array, Array]:
        # Reading the flag stops XLA from lifting the work out of the loop.
        return jnp.array(False), compute(jnp.where(state[0], operand, 0))

    return jax.lax.while_loop(lambda state: state[0], once, (needed, otherwise))[1]


@jax.custom_jvp
def held_unless(moving: Array, tree: Result) -> Result:
    """`tree`, with no derivative unless `moving`. Unlike a `where`, it makes no copy."""
    return tree


@held_unless.defjvp
def _held(primals: tuple[Array, Any], tangents: tuple[Array, Any]) -> tuple[Any, Any]:
    def gate(tangent: Array) -> Array:
        return tangent if tangent.dtype == jax.float0 else jnp.where(primals[0], tangent, 0)

    return primals[1], jax.tree.map(gate, tangents[1])
