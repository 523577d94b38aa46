"""Linear prediction."""

import jax
import jax.numpy as jnp
from jax import Array

# White noise this far below a signal keeps the recursion stable in float32.
LOADING = 1e-5
_TINY = 1e-20


@jax.jit
def levinson(autocorrelations: Array) -> tuple[Array, Array]:
    """Prediction-error filters `(..., order + 1)`, and their errors' powers `(...)`.

    `autocorrelations` holds lags 0 to `order`. Makhoul, "Linear prediction: a tutorial review",
    Proceedings of the IEEE, 1975.
    """
    lags = jnp.moveaxis(autocorrelations, -1, 0)
    power = lags[0] * (1 + LOADING) + _TINY
    lags = lags / power

    def extend(_: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        forward, backward, error = state
        backward = jnp.roll(backward, 1, 0)
        reflection = -(backward * lags).sum(0) / error
        error = jnp.maximum(error * (1 - reflection**2), LOADING / 2)
        return forward + reflection * backward, backward + reflection * forward, error

    impulse = jnp.zeros_like(lags).at[0].set(1)
    start = impulse, impulse, jnp.ones_like(power)
    forward, _, error = jax.lax.fori_loop(0, len(lags) - 1, extend, start)
    return jnp.moveaxis(forward, 0, -1), error * power
