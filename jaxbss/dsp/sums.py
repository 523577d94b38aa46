"""Sums of products over short axes, written out, and with gradients that are too."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.autodiff import Moving, with_adjoint
from jaxbss.dsp.kernel import apart

_Axes = tuple[str, str, str]  # of the two factors and the result

_LEADING = "ABCDEF"
_MOST_TERMS = 32
_REGISTER, _MOST_CHUNKS = 8, 24  # floats in a SIMD register; parts of a long sum worth writing out


def add(terms: Iterable[Array]) -> Array:
    """Sum a few arrays. Unlike `.sum()` over a short axis, this fuses with its neighbours."""
    return functools.reduce(operator.add, terms)


def lanes(length: int) -> int:
    """A whole number of SIMD registers that cuts a long axis into a few chunks."""
    return _REGISTER * math.ceil(length / (_REGISTER * _MOST_CHUNKS))


def contract(formula: str, left: Array, right: Array) -> Array:
    """`jnp.einsum` of two arrays, as a kernel. The formula names its result's axes.

    JAX's own gradient of a written-out sum pads each term and reduces over short axes, which takes
    up to fifty times as long as the sum. Here it is two more sums of the same kind.
    """
    first, second, result = formula.replace("...", _LEADING).replace("->", ",").split(",")
    first, second = first[-left.ndim :], second[-right.ndim :]
    sizes = _sizes(first + second, left, right)
    result = "".join(axis for axis in result if axis in sizes)
    return _contraction((first, second, result), tuple(map(sizes.get, result)))(left, right)


def _sizes(axes: str, left: Array, right: Array) -> dict[str, int]:
    """The length of each axis: the greater, where the two broadcast."""
    return dict(sorted(zip(axes, left.shape + right.shape, strict=True)))


@functools.cache
def _contraction(axes: _Axes, shape: tuple[int, ...]) -> Callable[[Array, Array], Array]:
    def pull(moving: Moving, factors: Any, _: None, cotangent: Array) -> list[Array]:
        def towards(side: int) -> Array:
            own, other = factors[side], factors[1 - side]
            task = (axes[2], axes[1 - side], axes[side]), own.shape
            if own.size > max(other.size, cotangent.size):
                # Left to fuse, the gradients of the data add up in one pass.
                total = _sum(*task, False, cotangent, other)
            else:
                total = _contraction(*task)(cotangent, other)
            return total if jnp.iscomplexobj(own) else total.real

        return [towards(side) for side in range(2) if moving.flags[side]]

    return with_adjoint(functools.partial(_sum, axes, shape, True), pull)


def _sum(axes: _Axes, shape: tuple[int, ...], alone: bool, left: Array, right: Array) -> Array:
    """Sum over the axes that the result lacks, or at which its `shape` is 1."""
    sizes = _sizes(axes[0] + axes[1], left, right)
    kept = "".join(axis for axis, size in zip(axes[2], shape, strict=True) if size > 1)
    summed = "".join(axis for axis, size in sizes.items() if size > 1 and axis not in kept)
    if math.prod(sizes[axis] for axis in summed) <= _MOST_TERMS:
        return _written_out(axes[:2], kept, summed, 1, shape)[alone](left, right)
    width, batched = lanes(sizes[summed[0]]), any(a in axes[0] and a in axes[1] for a in kept)
    if batched and summed == axes[0][-1] == axes[1][-1] and sizes[summed] % width == 0:
        # Twice the speed of a tiny matrix product per bin.
        parts = _written_out(axes[:2], kept, summed, width, (*shape, width))[True](left, right)
        return _sum_last(parts)
    formula = f"{axes[0]},{axes[1]}->{''.join(a for a in axes[2] if a in kept)}"
    return jnp.einsum(formula, left, right, precision="highest").reshape(shape)


@functools.cache
def _written_out(
    axes: tuple[str, str], kept: str, summed: str, width: int, shape: tuple[int, ...]
) -> tuple[Any, Any]:
    """A function that adds slices of that `width` along the `summed` axes, and its kernel."""

    def piece(array: Array, own: str, starts: tuple[int, ...]) -> Array:
        for axis, start in zip(summed, starts, strict=True):
            if axis in own and array.shape[own.index(axis)] > 1:
                array = jax.lax.slice_in_dim(array, start, start + width, axis=own.index(axis))
        sizes, order = dict(zip(own, array.shape, strict=True)), kept + summed * (width > 1)
        array = array.transpose(sorted(range(len(own)), key=lambda i: order.find(own[i])))
        return array.reshape([sizes.get(axis, 1) for axis in order])

    def total(left: Array, right: Array) -> Array:
        sizes = _sizes("".join(axes), left, right)
        starts = itertools.product(*(range(0, sizes[axis], width) for axis in summed))
        terms = (piece(left, axes[0], at) * piece(right, axes[1], at) for at in starts)
        return add(terms).reshape(shape)

    return total, apart(total)


@apart
def _sum_last(parts: Array) -> Array:
    if parts.shape[-1] > _MOST_CHUNKS:
        return parts.sum(-1)
    return add(parts[..., lane] for lane in range(parts.shape[-1]))
