"""A matrix of FIR filters."""

import dataclasses
import operator
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import fir, small
from jaxbss.dsp.projection import inverse_span, projection_back
from jaxbss.pytree import pytree, static
from jaxbss.separators.base import Separator
from jaxbss.signals import Recording, peak_normalise


@pytree
class FIRSeparator(Separator):
    """Filters that cancel all sources but one in each output, and leave that one coloured.

    Calling it also undoes the colouring, by a two-sided inverse of the whole system.

    Attributes:
        unmixing: `(components, components, taps)`, the filters of `project @ x`, peaking at 1.
        mixing: `(components, components, bins)`, the response of their inverse.
        scales: `(components,)`, by which `filters` are larger, to meet the fit's constraint.
        project: `(components, channels)`, and `restore`, `(channels, components)`, its inverse.
        delay: The tap of `unmixing` that is at lag 0. It is 0 for causal filters.
    """

    unmixing: Array
    mixing: Array
    scales: Array
    project: Array
    restore: Array
    delay: int = static()

    @classmethod
    def of(cls, filters: Array, signals: Array, delay: int = 0) -> Self:
        """The separator with `(channels, channels, taps)` filters, fitted to `signals`."""
        unit = jnp.eye(len(filters), dtype=filters.dtype)
        rows, scales = peak_normalise(filters.reshape(len(filters), -1), axis=1)
        unmixing = rows.reshape(filters.shape)
        return cls(
            unmixing=unmixing,
            mixing=projection_back(unmixing, signals),
            scales=scales[:, 0],
            project=unit,
            restore=unit,
            delay=delay,
            reference=jnp.array(0),
            order=jnp.arange(len(unit)),
            sample_rate=None,
        )

    @property
    def channels(self) -> int:
        return self.project.shape[-1]

    @property
    def linear(self) -> bool:
        return True

    @property
    def filters(self) -> Array:
        """The raw unmixing system, `(sources, channels, taps)`, in the order of the sources."""
        rows = jnp.take_along_axis(
            self.unmixing * self.scales[..., None, None], self.order[..., None, None], -3
        )
        return jnp.einsum("...skt,...kc->...sct", rows, self.project, precision="highest")

    def outputs(self, x: Any) -> Array:
        """`(samples, channels)`, less its mean, through `filters` alone: `(samples, sources)`."""
        return self._run(_outputs_of, x)

    def equalised(self, x: Any) -> Array:
        """`outputs` after the thesis's post-processing, a stable causal inverse filter.

        A 2 x 2 system with a constant diagonal is divided by its determinant, and any other by
        its diagonal. Roots outside the unit circle are reflected, which keeps only the magnitude.
        """
        return self._run(_equalised_of, x)

    def components(self, signals: Array, valid: Array, channel: Array) -> Array:
        count, span = len(self.unmixing), 2 * (self.mixing.shape[-1] - 1)
        pickup, level = peak_normalise(self.restore[channel])
        # Combined bin by bin, so that a row's own colouring cancels however deep its notches.
        colouring = small.matmul(pickup[None, :, None], self.mixing)[0]
        system = colouring[:, None] * fir.response(self.unmixing, span)
        system = fir.lags_of(system, -span // 2, span)
        # What the inverse misses is shared out, so that the images add up to the input.
        missed = (-system.sum(0)).at[:, span // 2].add(pickup)
        heard = fir.convolve(system + missed / count, self.project @ signals, span // 2)
        return level * heard * valid

    def behind(self, project: Array, restore: Array) -> Self:
        return dataclasses.replace(
            self, project=self.project @ project, restore=restore @ self.restore
        )

    def is_consistent(self) -> bool:
        count, inputs, taps = self.unmixing.shape
        return (
            self.project.shape == (count, self.channels) == self.restore.shape[::-1]
            and inputs == count
            and self.mixing.shape[:-1] == (count, count)
            and 2 * (self.mixing.shape[-1] - 1) >= taps
            and self.scales.shape == (count,)
            and not any(
                map(jnp.iscomplexobj, (self.unmixing, self.scales, self.project, self.restore))
            )
            and 0 <= operator.index(self.delay) < taps
            and self.indices_are_within(count)
        )


@jax.jit
@jax.default_matmul_precision("highest")
def _outputs_of(separator: FIRSeparator, recording: Recording) -> Array:
    signals, gain = recording.normalised()
    outputs = fir.convolve(separator.filters, signals, separator.delay)
    return (gain * outputs * recording.valid).T


@jax.jit
@jax.default_matmul_precision("highest")
def _equalised_of(separator: FIRSeparator, recording: Recording) -> Array:
    count, span = len(separator.unmixing), 4 * inverse_span(separator.unmixing.shape[-1])
    own = jnp.moveaxis(jnp.diagonal(separator.unmixing), -1, 0)
    own, scale = peak_normalise(own, axis=1)
    powers = small.power(fir.response(own, span))
    if count == 2:
        (a, b), (c, d) = fir.response(separator.unmixing / scale[..., None], span)
        constant = ((own != 0).sum(1) == 1).all()
        powers = jnp.where(constant, small.power(a * d - b * c), powers)
    inverse = fir.minimum_phase(-jnp.log(powers + 1e-10) / 2)
    # Each output comes out at the level at which its own channel hears it.
    levels = 1 / (separator.project.max(1, keepdims=True) * scale)
    signals, gain = recording.normalised()
    outputs = fir.convolve(separator.unmixing, separator.project @ signals, separator.delay)
    equalised = fir.convolve_each(fir.lags_of(inverse, 0, span // 2), outputs * recording.valid)
    return (gain * levels * equalised)[separator.order].T
