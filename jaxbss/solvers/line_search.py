"""The exact line search for a sum of squared quadratics."""

import jax
import jax.numpy as jnp
from jax import Array

_TINY = 1e-30
_POLISHES = 2


def exact_step(constant: Array, linear: Array, quadratic: Array) -> Array:
    """The `a` that minimises `|constant + a linear + a² quadratic|²`, over the whole line."""
    # In units in which the first two vectors are equally long, no coefficient overflows.
    size, speed = (jnp.sqrt((v * v).sum() + _TINY) for v in (constant, linear))
    unit = jax.lax.stop_gradient(size / speed)
    c, b, e = constant / size, linear * (unit / size), quadratic * (unit / size * unit)
    k0, k1, k2, k3 = (c * b).sum(), (b * b + 2 * c * e).sum(), 3 * (b * e).sum(), 2 * (e * e).sum()

    # The slope is k0 + k1 a + k2 a² + k3 a³. Solved for k0 / a, it stays a cubic if e vanishes.
    steps = jax.lax.stop_gradient(k0 / _real_roots(k1, k2 * k0, k3 * k0 * k0))
    steps = jnp.where(jnp.abs(steps) < 1e6, steps, 0)
    for _ in range(_POLISHES):
        bend = k1 + steps * (2 * k2 + 3 * k3 * steps)
        slope = k0 + steps * (k1 + steps * (k2 + steps * k3))
        steps -= jnp.where(bend > 1e-6, slope / jnp.maximum(bend, 1e-6), 0)
    change = steps * (k0 + steps * (k1 / 2 + steps * (k2 / 3 + steps * k3 / 4)))
    best = jnp.argmin(jnp.where(jnp.isfinite(change), change, jnp.inf))
    return jnp.where(change[best] < 0, steps[best] * unit, 0)


def _real_roots(b: Array, c: Array, d: Array) -> Array:
    """The real roots of `t³ + b t² + c t + d`, `(3,)`. If there is only one, it is repeated."""
    q, r = (b * b - 3 * c) / 9, (2 * b**3 - 9 * b * c + 27 * d) / 54
    angle = jnp.arccos(jnp.clip(r / jnp.sqrt(q**3), -1, 1))
    three = -2 * jnp.sqrt(q) * jnp.cos((angle + 2 * jnp.pi * jnp.arange(3)) / 3)
    large = -jnp.sign(r) * jnp.cbrt(jnp.abs(r) + jnp.sqrt(r * r - q**3))
    return jnp.where(r * r < q**3, three, large + q / large) - b / 3
