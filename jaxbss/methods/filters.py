"""What the methods that fit a matrix of FIR filters share."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import fir
from jaxbss.errors import InputError
from jaxbss.methods.convolutive import ConvolutiveMethod, Problem
from jaxbss.pytree import pytree
from jaxbss.separators.fir import FIRSeparator


@pytree
class FilterMethod(ConvolutiveMethod):
    """A method whose separator is a `FIRSeparator`."""

    starts_from: ClassVar[type] = FIRSeparator
    most_channels: ClassVar[int] = 16

    def first_filters(self, problem: Problem, taps: int, delay: int = 0) -> Array:
        """The filters of the warm start, or else the identity: `(channels, channels, taps)`."""
        count, initial = len(problem.signals), problem.initial
        if not isinstance(initial, FIRSeparator):
            return fir.identity(count, taps, problem.signals, delay)
        before = delay - initial.delay
        after = taps - before - initial.unmixing.shape[-1]
        if len(initial.unmixing) != count or min(before, after) < 0:
            raise InputError(
                f"initial has filters of shape {initial.unmixing.shape} with lag 0 at tap "
                f"{initial.delay}, which do not fit in this method's {(count, count, taps)} with "
                f"lag 0 at tap {delay}. Raise taps, or start from another separator."
            )
        filters = jnp.einsum("okt,kc->oct", initial.unmixing, initial.project)
        return jnp.pad(unit_rows(filters), ((0, 0), (0, 0), (before, after)))


def unit_rows(filters: Array) -> Array:
    """Scale each row of `(outputs, channels, taps)` to unit norm."""
    filters /= jnp.abs(filters).max((1, 2), keepdims=True) + 1e-30
    return filters / jnp.sqrt((filters**2).sum((1, 2), keepdims=True) + 1e-30)


def unit_diagonal(filters: Array, problem: Problem, delay: int = 0) -> Array:
    """Scale rows so that each has a 1 at lag 0 on its own channel, in the input's units.

    A row that has next to nothing there gets the scale that its largest tap would give.
    """
    own, peak = jnp.diagonal(filters[..., delay]), jnp.abs(filters).max((1, 2))
    own = jnp.where(jnp.abs(own) > 1e-3 * peak, own, peak + 1e-30)
    gains = problem.project.max(1)
    return filters / (own * jnp.where(gains > 0, gains, 1))[:, None, None]
