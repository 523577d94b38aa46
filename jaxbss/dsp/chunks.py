"""Passes over long signals a chunk at a time, so that intermediate arrays stay in the cache."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.autodiff import Moving, hoisted, vjp_at, with_adjoint

Sums = TypeVar("Sums")

# Values in a chunk. A GPU has no such cache to fit, and pays for each launch.
_MOST_ON_CPU, _MOST_ELSEWHERE = 2**20, 2**26


def chunk_size(length: int, rows: int) -> int:
    """A divisor of `length`, the largest by halving at which `rows` of it make a chunk."""
    most = _MOST_ON_CPU if jax.default_backend() == "cpu" else _MOST_ELSEWHERE
    size = length
    while size % 2 == 0 and size * rows > (most if size == length else most // 2):
        size //= 2
    return size


def sum_chunks(function: Callable[..., Sums], *arrays: Array, rows: int | None = None) -> Sums:
    """Add up `function` over chunks of `arrays`, which are cut along their last axis.

    `rows` is the height of the largest array that `function` makes, if not that of the first.
    """
    length = arrays[0].shape[-1]
    size = chunk_size(length, rows or len(arrays[0]))
    if size == length:
        return function(*arrays)

    def run(function: Any, *arrays: Array) -> Sums:
        def add(total: Any, start: Array) -> tuple[Any, None]:
            return jax.tree.map(jnp.add, total, function(*_cut(arrays, start, size))), None

        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *_cut(arrays, 0, size)))
        return jax.lax.scan(add, zeros, jnp.arange(0, length, size))[0]

    return _reversible(run, function, arrays, size, lambda cotangent, _: cotangent)


def map_chunks(function: Callable[..., Array], *arrays: Array, axis: int) -> Array:
    """Join `function` of each chunk of `arrays` along its result's `axis`, in place."""
    length = arrays[0].shape[-1]
    size = chunk_size(length, len(arrays[0]))
    if size == length:
        return function(*arrays)
    whole = jax.eval_shape(function, *arrays)

    def run(function: Any, *arrays: Array) -> Array:
        def write(joined: Array, start: Array) -> tuple[Array, None]:
            part = function(*_cut(arrays, start, size))
            return jax.lax.dynamic_update_slice_in_dim(joined, part, start, axis), None

        return jax.lax.scan(write, jnp.zeros_like(whole), jnp.arange(0, length, size))[0]

    def share(cotangent: Array, start: Array) -> Array:
        return jax.lax.dynamic_slice_in_dim(cotangent, start, size, axis)

    return _reversible(run, function, arrays, size, share)


def _reversible(
    run: Callable[..., Any],
    function: Callable[..., Any],
    arrays: tuple[Array, ...],
    size: int,
    share: Callable[[Any, Array], Any],
) -> Any:
    """`run(function, *arrays)`, whose gradient is also found a chunk at a time.

    JAX's own would pad each chunk's gradient to the whole length before adding it. `share` gives
    the part of the result's cotangent that is due to the chunk at a start.
    """

    def pull(moving: Moving, arguments: Any, _: None, cotangent: Any) -> list[Array]:
        count = sum(moving.flags[: len(jax.tree.leaves(arguments[0]))])

        def add(totals: list[Array], start: Array) -> tuple[list[Array], None]:
            chunk = (arguments[0], *_cut(arguments[1:], start, size))
            parts = vjp_at(moving, lambda f, *cut: f(*cut), chunk, share(cotangent, start))
            pairs = list(zip(totals, parts, strict=True))
            return [total + part for total, part in pairs[:count]] + [
                jax.lax.dynamic_update_slice_in_dim(*pair, start, -1) for pair in pairs[count:]
            ], None

        zeros = [jnp.zeros_like(leaf) for leaf in moving.of(arguments)]
        return jax.lax.scan(add, zeros, jnp.arange(0, arguments[1].shape[-1], size))[0]

    closed = hoisted(function, *_cut(arrays, 0, size))
    return with_adjoint(run, pull)(closed, *arrays)


def products(left: Array, right: Array, time: int = 1) -> Array:
    """The sum along the axis `time` of the product of each signal of `left` and of `right`."""
    return jax.lax.dot_general(left, right, (((time,), (time,)), ((), ())))


def lagged_sums(signals: Array, lags: range) -> Array:
    """`Σₜ x(t) x(t + lag)ᵀ` of `(channels, length)`, `(lags, channels, channels)`."""
    length = signals.shape[1]
    size = chunk_size(length, len(signals))

    def of_chunk(times: Array) -> Array:
        reach = times[0] + jnp.arange(lags.start, size + lags.stop - 1)
        (now,) = _cut((signals,), times[0], size)
        ahead = signals.at[:, reach].get(mode="fill", fill_value=0, indices_are_sorted=True)
        shifts = jnp.arange(len(lags))
        at_lag = jax.checkpoint(lambda shift: products(now, _cut((ahead,), shift, size)[0]))
        return jax.lax.map(at_lag, shifts)

    return sum_chunks(of_chunk, jnp.arange(length), rows=len(signals))


def _cut(arrays: tuple[Array, ...], start: int | Array, size: int) -> list[Array]:
    return [
        jax.lax.dynamic_slice_in_dim(
            array, start, size, array.ndim - 1, allow_negative_indices=False
        )
        for array in arrays
    ]
