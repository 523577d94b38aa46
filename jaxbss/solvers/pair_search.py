"""A search over the angle of each pair of outputs, which leaves minima that trap a gradient.

Learned-Miller and Fisher, "ICA using spacings estimates of entropy", JMLR, 2003.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.costs.estimators import Smoothing
from jaxbss.costs.independence import entropies
from jaxbss.costs.relative import White
from jaxbss.solvers.loop import iterate

_ANGLES = np.arange(8) * np.pi / 16
_TURNS = np.array([[np.cos(_ANGLES), np.sin(_ANGLES)], [-np.sin(_ANGLES), np.cos(_ANGLES)]])
_MOST_SWEEPS = 4
# The log-likelihood that a turn must gain, so that chance does not undo a good start.
_EVIDENCE = 4


def search_pairs(white: White, smoothing: Smoothing, rotation: Array) -> Array:
    """Turn each pair of rows to its least entropy, until a sweep turns none."""
    if len(rotation) < 2:
        return rotation
    (rotation, _), _ = iterate(
        functools.partial(_sweep, *jax.lax.stop_gradient((white, smoothing))),
        (rotation, jnp.zeros((), rotation.dtype)),
        iterations=_MOST_SWEEPS,
        tolerance=0.5,
        remaining=lambda state: state[1],
    )
    return rotation


def _sweep(
    white: White, smoothing: Smoothing, state: tuple[Array, Array]
) -> tuple[tuple[Array, Array], Array]:
    size = len(state[0])
    turns = jnp.asarray(_TURNS.transpose(2, 0, 1), state[0].dtype)

    def turn(rotation: Array, pair: Array) -> tuple[Array, Array]:
        candidates = turns @ rotation[pair]
        rows = jax.lax.stop_gradient(candidates).reshape(-1, size)
        costs = entropies(white, smoothing, rows).reshape(-1, 2).sum(1)
        best = jnp.argmin(costs.at[0].add(-_EVIDENCE / white.samples))
        return rotation.at[pair].set(candidates[best]), best > 0

    rotation, turned = jax.lax.scan(turn, state[0], jnp.stack(np.triu_indices(size, 1), 1))
    count = turned.sum(dtype=rotation.dtype)
    return (rotation, count), count
