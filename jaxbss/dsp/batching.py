"""Control over how `vmap` runs a function."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap, sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata

from jaxbss.autodiff import hoisted

# Values in a group of problems that, with their intermediate arrays, stay in a CPU's cache.
_GROUP = 2**18
# XLA hands larger arrays to routines that one compiled loop cannot hold, and then fails.
_TIGHT = 256


@custom_vmap
def any_member(flag: Array) -> Array:
    """`flag`. Under `vmap` it is one flag for all, so a `cond` on it still skips its branch."""
    return flag


@any_member.def_vmap
def _(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return any_member(flags.any()), False


@custom_vmap
def is_batched(value: Array) -> Array:
    """A constant flag: whether `value` differs between the members of a `vmap`."""
    return jnp.array(False)


@is_batched.def_vmap
def _(size: int, batched: list[bool], values: Array) -> tuple[Array, bool]:
    return jnp.array(True), False


def in_groups(function: Callable[..., Any], values: int) -> Callable[..., Any]:
    """`function` of problems with that many `values`, which `vmap` runs a few at a time on a CPU.

    A whole batch would stream through memory at every step, and wait for its slowest member.
    """
    if jax.default_backend() != "cpu" or jax.device_count() > 1:
        return function

    def call(function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    grouped = custom_vmap(call)

    @grouped.def_vmap
    def _(size: int, batched: list[Any], *arguments: Any) -> tuple[Any, Any]:
        leaves, structure = jax.tree.flatten(arguments)
        flags = jax.tree.leaves(batched)

        def one(members: list[Any]) -> Any:
            merged = [
                m if flag else leaf for m, leaf, flag in zip(members, leaves, flags, strict=True)
            ]
            return call(*jax.tree.unflatten(structure, merged))

        members = [leaf if flag else None for leaf, flag in zip(leaves, flags, strict=True)]
        # A divisor of the size, since a smaller last group would be compiled separately.
        group = max(g for g in range(1, max(_GROUP // values, 1) + 1) if size % g == 0)
        result = jax.lax.map(one, members, batch_size=group if group > 1 else None)
        return result, jax.tree.map(lambda _: True, result)

    # `custom_vmap` has no reverse mode, so derivatives are those of the function as it is.
    differentiable = jax.custom_jvp(lambda *arguments: grouped(*arguments))
    differentiable.defjvp(lambda primals, tangents: jax.jvp(call, primals, tangents))
    return lambda *arguments: differentiable(hoisted(function, *arguments), *arguments)


def in_turn(function: Callable[[Any], Any], items: Sequence[Any], traced: bool) -> list[Any]:
    """`function` of each item. Where it is `traced`, as a loop, which is compiled only once."""
    if not traced:
        return [function(item) for item in items]
    results = jax.lax.map(function, jax.tree.map(lambda *leaves: jnp.stack(leaves), *items))
    return [jax.tree.map(operator.itemgetter(index), results) for index in range(len(items))]


def tight_scan(step: Callable[..., Any], start: Any, inputs: Any, reverse: bool = False) -> Any:
    """`lax.scan` of a step on a few numbers, as one compiled loop on a CPU.

    XLA does that by itself only for the very smallest steps, and else dispatches each operation.
    It cannot do it for a batch, so `vmap` takes the members in turn.
    """
    scan: Any = functools.partial(jax.lax.scan, step, reverse=reverse)
    first = jax.tree.map(lambda values: values[0], inputs)
    operations = jax.make_jaxpr(step)(start, first).eqns
    largest = max(result.aval.size for operation in operations for result in operation.outvars)
    if jax.default_backend() != "cpu" or largest > _TIGHT:
        return scan(start, inputs)
    traced, shapes = jax.make_jaxpr(scan, return_shape=True)(start, inputs)

    @sequential_vmap
    def run(constants: list[Array], given: list[Array]) -> list[Array]:
        results = jax.jit(functools.partial(jax.core.eval_jaxpr, traced.jaxpr))(constants, *given)
        return set_xla_metadata(results, inlineable="false", xla_cpu_small_call="true")

    results = run(list(traced.consts), jax.tree.leaves((start, inputs)))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)
