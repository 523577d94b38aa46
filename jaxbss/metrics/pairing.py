"""What the signal metrics share: checks, decibels, and pairing estimates with references."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.errors import InputError
from jaxbss.pytree import is_traced
from jaxbss.signals import as_columns, peak_normalise, working_type


def best_pairing(scores: Any) -> Array:
    """The column for each row of `scores` `(references, estimates)` that maximises their sum."""
    return _assign(jnp.asarray(scores, float))


@jax.jit  # or each call would compile the algorithm's loops again, and keep them
def _assign(scores: Array) -> Array:
    from optax.assignment import hungarian_algorithm  # slow to import, and `separate` has no need

    rows, columns = hungarian_algorithm(-jnp.nan_to_num(jax.lax.stop_gradient(scores)))
    return columns[jnp.argsort(rows)]


def decibels(wanted: Array, unwanted: Array) -> Array:
    """An energy ratio in dB, kept within what the precision can show (138 dB in float32).

    Nothing wanted gives the lowest value, even if there is nothing unwanted either.
    """
    least = jnp.finfo(wanted.dtype).eps ** 2
    present = wanted + unwanted > 1e-30
    wanted, unwanted = jnp.where(present, wanted, 0), jnp.where(present, unwanted, 1)
    return 10 * (jnp.log10(wanted + least * unwanted) - jnp.log10(unwanted + least * wanted))


def checked_signals(references: Any, estimates: Any) -> tuple[Array, Array]:
    """Check two `(samples, signals)` arrays, and give them as `(signals, samples)` of unit peak."""
    references = as_columns(references, "array of references")
    estimates = as_columns(estimates, "array of estimates")
    (samples, wanted), (length, offered) = references.shape, estimates.shape
    if not references.size or samples < wanted:
        raise InputError(
            f"The references have shape {references.shape}. Signals are (samples, sources): "
            "give some, or transpose them."
        )
    if samples != length:
        raise InputError(
            f"The references have {samples} samples and the estimates {length}. Trim them alike."
        )
    if offered < wanted:
        raise InputError(f"{wanted} references need at least as many estimates, not {offered}.")
    if not is_traced(references) and not (audible := references.any(0)).all():
        raise InputError(
            f"Reference {np.argmin(audible)} (counting from 0) is silent, so it has no score."
        )
    return _unit_peak(references), _unit_peak(estimates)


def _unit_peak(columns: Any) -> Array:
    if not is_traced(columns) and columns.dtype == np.float64:
        columns = columns / np.maximum(np.abs(columns).max(0), np.finfo(float).tiny)
    return peak_normalise(jnp.asarray(columns, working_type()).T, axis=1)[0]
