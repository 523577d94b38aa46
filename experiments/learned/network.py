"""A small network from the sources' powers to their variances.

It reads levels in bands, so its size does not follow the window, and it treats all sources alike.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Weights = dict[str, Array]

_FEATURES, _FLOOR, _NEARBY = 9, 1e-3, 4
_KNEE = 0.03  # the share of the spectrum under which bands are evenly spaced


def start(key: Array, bands: int, width: int) -> Weights:
    """Random weights whose last layer is zero, so that the model starts as a frame's envelope."""
    shapes = {"first": (width, _FEATURES), "second": (width, 4 * width), "third": (width, width)}
    weights = {
        name: jax.random.normal(key, shape) / shape[1] ** 0.5
        for key, (name, shape) in zip(jax.random.split(key, 3), shapes.items(), strict=True)
    }
    return weights | {
        "by_band": jnp.zeros((width, 1, bands, 1)),
        "bias": jnp.zeros((2, width, 1, 1, 1)),
        "last": jnp.zeros((2, width)),
        "across": jnp.zeros((bands, bands)),
    }


def variances(weights: Weights, powers: Array) -> Array:
    """`(sources, bins, frames)`, from powers of that shape."""
    spread = _triangles(len(weights["across"]), powers.shape[1])
    pool = spread / spread.sum(1, keepdims=True)
    relative = powers / (powers.mean(2, keepdims=True) + 1e-9)
    narrow, loud = pool @ relative, pool @ powers
    distance = np.abs(np.subtract.outer(*[np.arange(len(pool))] * 2))
    nearby = np.exp(-distance / _NEARBY, dtype=pool.dtype)
    wide, envelope = nearby / nearby.sum(1, keepdims=True) @ narrow, narrow.mean(1, keepdims=True)
    share = loud / (loud.sum(0) + 1e-9)
    levels = [
        jnp.broadcast_to(jnp.log(level + _FLOOR), narrow.shape) / 3
        for own in (narrow, wide, envelope)
        for level in (own, own.sum(0) - own + _FLOOR)
    ]
    usual = jnp.broadcast_to(jnp.log(loud.mean(2, keepdims=True) + _FLOOR) / 5, share.shape)
    features = jnp.stack([*levels, share, jnp.log(loud + _FLOOR) / 5, usual])

    layer = functools.partial(jnp.tensordot, axes=1)
    hidden = jax.nn.relu(layer(weights["first"], features) + weights["by_band"])
    overall = jnp.broadcast_to(hidden.mean(2, keepdims=True), hidden.shape)
    context = [hidden, overall, jnp.roll(hidden, 1, -1), jnp.roll(hidden, -1, -1)]
    hidden += jax.nn.relu(layer(weights["second"], jnp.concatenate(context)) + weights["bias"][0])
    hidden = jax.nn.relu(layer(weights["third"], hidden) + weights["bias"][1])
    level, detail = layer(weights["last"], hidden)
    level = jnp.exp(3 * jnp.tanh((level + weights["across"] @ levels[0]) / 3)) * (envelope + _FLOOR)
    return spread.T @ level + spread.T @ jax.nn.sigmoid(detail - 4) * relative


def _triangles(bands: int, bins: int) -> np.ndarray:
    """`(bands, bins)` weights that sum to one in each bin."""
    places = np.log1p(np.linspace(0, 1, bins) / _KNEE)
    places *= (bands - 1) / places[-1]
    return np.float32(np.maximum(1 - np.abs(places - np.arange(bands)[:, None]), 1e-12))
