"""Hand-written reverse modes, for functions that may close over traced values."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir


def hoisted(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """`function`, for arguments like `examples`, as a pytree of the arrays that it closes over."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
    program, structure = traced.jaxpr, jax.tree.structure(shapes)

    def evaluate(constants: list[Array], *arguments: Any) -> Any:
        results = jax.core.eval_jaxpr(program, constants, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(structure, results)

    return jax.tree_util.Partial(evaluate, list(traced.consts))


class Moving(NamedTuple):
    """Some of the leaves of a tree: those in which a derivative is taken."""

    structure: Any
    flags: tuple[bool, ...]

    @classmethod
    def among(cls, tree: Any) -> "Moving":
        """Every leaf that has a derivative, other than one that is known to be zero."""
        leaves, structure = jax.tree.flatten(tree)
        return cls(structure, tuple(map(_can_move, leaves)))

    def of(self, tree: Any) -> list[Array]:
        """Those leaves of `tree`."""
        return [leaf for leaf, flag in zip(jax.tree.leaves(tree), self.flags, strict=True) if flag]

    def into(self, tree: Any, moved: Sequence[Any]) -> Any:
        """`tree` with `moved` in their place."""
        new, pairs = iter(moved), zip(jax.tree.leaves(tree), self.flags, strict=True)
        return self.structure.unflatten([next(new) if flag else leaf for leaf, flag in pairs])


def _can_move(leaf: Any) -> bool:
    return not isinstance(leaf, SymbolicZero) and jnp.issubdtype(
        jax.typeof(leaf).dtype, jnp.inexact
    )


def vjp_at(moving: Moving, function: Callable[..., Any], arguments: Any, cotangent: Any) -> Any:
    """The cotangents of the `moving` leaves of `function`'s `arguments`."""
    _, pull = jax.vjp(lambda moved: function(*moving.into(arguments, moved)), moving.of(arguments))
    return pull(cotangent)[0]


def with_adjoint(
    function: Callable[..., Any],
    backward: Callable[[Moving, Any, Any, Any], list[Array]],
    forward: Callable[..., tuple[Any, Any]] | None = None,
) -> Callable[..., Any]:
    """`function` with its own reverse mode. Unlike `jax.custom_vjp`, it keeps its forward mode.

    Args:
        backward: From `(moving, arguments, saved, cotangent)`, the cotangents of the arguments'
            `moving` leaves. `cotangent` is like the result, and means nothing at whole numbers.
        forward: Gives the result, and what to save. Left out, nothing is.
    """

    def rule(arguments: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
        result, saved = forward(*arguments) if forward else (function(*arguments), None)
        moving, outputs = Moving.among(tangents), Moving.among(result)
        # Empty slices of the results show the batching rule which of them differ in a batch.
        marks = [jax.lax.slice(leaf, *[(0,) * leaf.ndim] * 2) for leaf in outputs.of(result)]
        known, structure = jax.tree.flatten((arguments, saved, marks))
        blank = jax.tree.map(lambda leaf: np.zeros(jnp.shape(leaf), jax.float0), result)

        def push(known: list[Array], tangents: list[Array]) -> list[Array]:
            arguments = jax.tree.unflatten(structure, known)[0]
            return jax.jvp(
                lambda moved: outputs.of(function(*moving.into(arguments, moved))),
                (moving.of(arguments),),
                (list(tangents),),
            )[1]

        def pull(known: list[Array], cotangents: list[Array]) -> list[Array]:
            arguments, saved, _ = jax.tree.unflatten(structure, known)
            return backward(moving, arguments, saved, outputs.into(blank, cotangents))

        types = tuple(jax.typeof(leaf) for leaf in outputs.of(result))
        linear = _Linear(push, pull, len(known), moving.flags, types)
        return result, outputs.into(blank, _linear.bind(*known, *moving.of(tangents), by=linear))

    differentiable = jax.custom_jvp(function)
    differentiable.defjvp(rule, symbolic_zeros=True)
    return differentiable


class _Linear(NamedTuple):
    """A linear map and its transpose.

    The first `known` operands are its coefficients: the function's arguments, of which the `moving`
    ones have tangents, then what was saved, and last a mark for each result.
    """

    push: Callable[..., list[Array]]
    pull: Callable[..., list[Array]]
    known: int
    moving: tuple[bool, ...]
    types: tuple[Any, ...]


def _push(*operands: Array, by: _Linear) -> list[Array]:
    return by.push(list(operands[: by.known]), list(operands[by.known :]))


def _transposed(cotangents: list[Any], *operands: Any, by: _Linear) -> list[Any]:
    pulled = by.pull(list(operands[: by.known]), list(map(ad.instantiate_zeros, cotangents)))
    pairs = zip(operands, [None] * by.known + list(pulled), strict=True)
    return [cotangent if ad.is_undefined_primal(operand) else None for operand, cotangent in pairs]


def _batched(operands: Sequence[Array], axes: Sequence[Any], by: _Linear) -> tuple[Any, list[Any]]:
    pairs = list(zip(operands, axes, strict=True))
    size = next(operand.shape[axis] for operand, axis in pairs if axis is not None)
    tangents = [batching.bdim_at_front(*pair, size) for pair in pairs[by.known :]]
    each = functools.partial(jax.vmap, in_axes=(list(axes[: by.known]), 0), axis_size=size)
    types = tuple(jax.core.ShapedArray((size, *kind.shape), kind.dtype) for kind in by.types)
    batch = by._replace(push=each(by.push), pull=each(by.pull), types=types)
    results = _linear.bind(*operands[: by.known], *tangents, by=batch)
    # JAX needs a tangent to be shared by a batch if its result is, unless tangents alone vary.
    primal_axes = itertools.compress(axes, by.moving)
    alike = all(
        p is not None or t is None for p, t in zip(primal_axes, axes[by.known :], strict=True)
    )
    shared = [alike and axis is None for axis in axes[by.known - len(types) : by.known]]
    return (
        [result[0] if same else result for result, same in zip(results, shared, strict=True)],
        [None if same else 0 for same in shared],
    )


def _differentiated(operands: Any, tangents: Any, by: _Linear) -> Any:
    tangents = tuple(map(ad.instantiate_zeros, tangents))
    return jax.jvp(functools.partial(_push, by=by), tuple(operands), tangents)


_linear = Primitive("jaxbss_linear")
_linear.multiple_results = True
_linear.def_impl(_push)
_linear.def_abstract_eval(lambda *_, by: list(by.types))
mlir.register_lowering(_linear, mlir.lower_fun(_push, multiple_results=True))
ad.primitive_transposes[_linear] = _transposed
ad.primitive_jvps[_linear] = _differentiated
batching.primitive_batchers[_linear] = _batched
