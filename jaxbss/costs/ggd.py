"""The generalised Gaussian density, and the likelihood of a separator under it."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from jaxbss.costs.relative import log_volume
from jaxbss.dsp import fir, small
from jaxbss.dsp.kernel import kernel
from jaxbss.errors import InputError
from jaxbss.pytree import is_traced
from jaxbss.settings import Setting
from jaxbss.signals import as_columns, working_type

SHAPE = Setting(
    float, "The sources' shape: 2 is Gaussian, 1 Laplacian, and less is spikier.", 0.1, 10
)
SMOOTHING = 1e-3

_ESTIMATED_SHAPES = 0.3, 6.0, 200
_BINS_PER_TAP, _LEAST_BINS = 8, 1024


def surprise(values: Array, shape: Array | float, smoothing: Array | float) -> Array:
    """`-log p(values)` at unit variance, with the density's cusp rounded over `smoothing`."""
    log_width = (gammaln(1 / shape) - gammaln(3 / shape)) / 2
    constant = log_width + gammaln(1 / shape) + jnp.log(2 / shape)
    return _surprise(values, shape, log_width, constant, smoothing)


@kernel  # or XLA works out the gamma functions again for every value
def _surprise(
    values: Array, shape: Any, log_width: Array, constant: Array, smoothing: Any
) -> Array:
    return jnp.exp(shape * (jnp.log(values**2 + smoothing**2) / 2 - log_width)) + constant


def surprise_and_score(
    values: Array, shape: Array | float, smoothing: Array | float
) -> tuple[Array, Array]:
    """`surprise`, and its derivative in each of the `values`."""
    return jax.jvp(lambda v: surprise(v, shape, smoothing), (values,), (jnp.ones_like(values),))


def estimate_shape(values: Array, weights: Array) -> Array:
    """The shape whose mean magnitude over root mean square matches that of `(rows, samples)`.

    `weights` `(samples,)` sum to one. Mallat, IEEE Transactions on PAMI, 1989.
    """
    shapes = jnp.geomspace(*_ESTIMATED_SHAPES, dtype=values.dtype)
    ratios = jnp.exp(2 * gammaln(2 / shapes) - gammaln(1 / shapes) - gammaln(3 / shapes))
    found = (jnp.abs(values) @ weights) ** 2 / (values**2 @ weights + 1e-20)
    return jnp.interp(found, ratios, shapes)


def _log_volume(filters: Array) -> Array:
    """The mean over frequency of `log|det|` of `(size, size, taps)`."""
    taps = filters.shape[-1]
    if taps == 1:
        return log_volume(filters[..., 0])
    responses = fir.response(filters, fir.fast_size(max(_BINS_PER_TAP * taps, _LEAST_BINS)))
    scale = jax.lax.rsqrt(jax.lax.stop_gradient(small.power(responses).mean((1, 2))) + 1e-30)
    by_bin = small.invert_any(responses * scale[:, None, None])[1]
    return by_bin @ fir.bin_shares(responses) / 2 - jnp.log(scale).sum()


def ggd_likelihood(
    unmixing: Any, x: Any, shape: Any = 1.0, *, delay: int = 0, smoothing: float = SMOOTHING
) -> Array:
    """The negative log-likelihood per sample, for white sources of unit variance.

    It is differentiable in `unmixing`, `x` and `shape`. Kokkinakis and Nandi, "Optimal blind
    separation of convolutive audio mixtures without temporal constraints".

    Args:
        unmixing: A square matrix `(sources, channels)`, or filters `(sources, channels, taps)`.
        x: `(samples, channels)`, of zero mean.
        shape: The exponent of the generalised Gaussian density: one, or one per source.
        delay: The tap that is at lag 0.
        smoothing: Rounds the density's cusp, at which the score is infinite below a shape of 1.
    """
    columns = as_columns(x)
    filters, shapes = (jnp.asarray(value, working_type()) for value in (unmixing, shape))
    channels = columns.shape[1]
    if filters.shape[:2] != (channels, channels) or filters.ndim > 3 or not filters.size * len(x):
        raise InputError(
            f"x of shape {columns.shape} needs samples, and unmixing of shape ({channels}, "
            f"{channels}) or ({channels}, {channels}, taps), not {filters.shape}."
        )
    if shapes.shape not in ((), (channels,)) or not (is_traced(shapes) or (shapes > 0).all()):
        raise InputError(f"shape must be a positive number, or {channels} of them, not {shape}.")
    filters = jnp.atleast_3d(filters)
    delay = Setting(int, "", 0, filters.shape[-1] - 1).check_static("delay", delay)
    return _likelihood(filters, jnp.asarray(columns, filters.dtype), shapes, smoothing, delay)


@jax.jit(static_argnums=4)
@jax.default_matmul_precision("highest")
def _likelihood(filters: Array, x: Array, shapes: Array, smoothing: float, delay: int) -> Array:
    outputs = filters[..., 0] @ x.T if filters.shape[-1] == 1 else fir.convolve(filters, x.T, delay)
    return surprise(outputs, shapes[..., None], smoothing).mean(1).sum() - _log_volume(filters)
