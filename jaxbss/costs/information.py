"""Entropy, negentropy and mutual information of signals, in nats. All are differentiable."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.costs.estimators import (
    GAUSSIAN_ENTROPY,
    cumulant_negentropy,
    hyvarinen_negentropy,
    kernel_negentropy,
)
from jaxbss.costs.relative import log_volume
from jaxbss.errors import InputError
from jaxbss.pytree import is_traced
from jaxbss.settings import Setting
from jaxbss.signals import Recording, as_columns, centre, peak_normalise, working_type

_ESTIMATORS = {
    "kernel": kernel_negentropy,
    "cumulant": cumulant_negentropy,
    "hyvarinen": hyvarinen_negentropy,
}
ESTIMATOR = Setting(str, "How negentropy is estimated.", choices=tuple(_ESTIMATORS))


def negentropy(x: Any, estimator: str = "kernel") -> Array:
    """How far each column's entropy is below that of a Gaussian of its variance, `(columns,)`.

    Args:
        x: `(samples, columns)`.
        estimator: `"kernel"` is a binned kernel estimate, after Pham, IEEE Trans. Signal
            Processing, 2004, and assumes no density. `"cumulant"` (Comon, 1994) and `"hyvarinen"`
            (Hyvärinen, NIPS 1997) are cheaper, and exact only near the Gaussian.
    """
    return _measure(_signals(x), None, ESTIMATOR.check("estimator", estimator))[0]


def entropy(x: Any, estimator: str = "kernel") -> Array:
    """Each column's differential entropy, `(columns,)`. The arguments are as for `negentropy`."""
    estimator = ESTIMATOR.check("estimator", estimator)
    negentropies, log_deviations, _ = _measure(_signals(x), None, estimator)
    return GAUSSIAN_ENTROPY + log_deviations - negentropies


def mutual_information(unmixing: Any, x: Any, estimator: str = "kernel") -> Array:
    """The mutual information of the outputs `x @ unmixing.T`, less the joint negentropy of `x`.

    No invertible `unmixing` changes that second term, and it is zero for Gaussian `x`. What is left
    is `-log det(correlations) / 2 - Σ negentropy`, which needs only each output's own density.
    Comon, "Independent component analysis, a new concept?", Signal Processing, 1994.

    Args:
        unmixing: `(channels, channels)`. The scale and order of its rows do not matter.
        x: `(samples, channels)`.
        estimator: As for `negentropy`.
    """
    recording, estimator = _signals(x), ESTIMATOR.check("estimator", estimator)
    matrix = _square(unmixing, len(recording.padded))
    negentropies, _, standard = _measure(recording, matrix, estimator)
    correlations = jnp.matmul(standard, standard.T, precision="highest") / standard.shape[1]
    return -log_volume(correlations) / 2 - negentropies.sum()


def block_log_determinant(unmixing: Any, covariances: Any) -> Array:
    """How far the outputs are from uncorrelated in every block: 0 if they are, and else positive.

    It is the mean over the blocks of `(Σ log diag(C) - log det(C)) / 2`, for the outputs'
    covariance `C`: their mutual information, were they Gaussian. Matsuoka, Ohya and Kawamoto,
    Neural Networks, 1995, and Pham, SIAM J. Matrix Analysis and Applications, 2001.

    Args:
        unmixing: `(channels, channels)`.
        covariances: The mixture's, `(blocks, channels, channels)`, each positive definite.
    """
    blocks = jnp.asarray(covariances, working_type())
    if blocks.ndim != 3 or blocks.shape[1] != blocks.shape[2] or not blocks.size:
        raise InputError(f"covariances must be (blocks, channels, channels), not {blocks.shape}.")
    matrix = _square(unmixing, blocks.shape[1])
    if not is_traced(blocks) and not np.isfinite(roots := jnp.linalg.cholesky(blocks)).all():
        block = np.argmin(np.isfinite(roots).all((1, 2)))
        raise InputError(
            f"The covariance of block {block} is not positive definite. Leave out silent blocks, "
            "or add a little of the identity."
        )
    variances = jnp.einsum("ic,bcd,id->bi", matrix, blocks, matrix, precision="highest")
    return (jnp.log(variances).sum(1) - log_volume(blocks)).mean() / 2 - log_volume(matrix)


def _square(unmixing: Any, channels: int) -> Array:
    """`unmixing` in the working precision, if it is a square matrix for that many channels."""
    matrix = as_columns(unmixing, "unmixing matrix")
    if matrix.shape != (channels, channels):
        raise InputError(
            f"{channels} channels need an unmixing matrix of shape ({channels}, {channels}), "
            f"not {matrix.shape}."
        )
    return jnp.asarray(matrix, working_type())


def _signals(x: Any) -> Recording:
    columns = as_columns(x)
    if len(columns) <= columns.shape[1] or not columns.size:
        raise InputError(f"x must be (samples, channels), with more samples, not {columns.shape}.")
    if not is_traced(columns) and (constant := (columns == columns[0]).all(0)).any():
        raise InputError(f"Column {np.argmax(constant)} is constant, so its entropy is not finite.")
    return Recording.of(columns, len(columns))


@jax.jit(static_argnums=2)
@jax.default_matmul_precision("highest")
def _measure(
    recording: Recording, unmixing: Array | None, estimator: str
) -> tuple[Array, Array, Array]:
    """The outputs' negentropies, the logs of their deviations, and themselves standardised."""
    signals = centre(recording.padded, recording.valid)
    signals, peaks = peak_normalise(signals if unmixing is None else unmixing @ signals, axis=1)
    variances = (signals**2).mean(1, keepdims=True)
    standard = signals * jax.lax.rsqrt(variances)
    log_deviations = (jnp.log(peaks) + jnp.log(variances) / 2)[:, 0]
    return _ESTIMATORS[estimator](standard), log_deviations, standard
