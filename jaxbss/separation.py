"""The result of a fit."""

import enum
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from jaxbss.bayes.posterior import Posterior
from jaxbss.methods.base import Method
from jaxbss.pytree import pytree
from jaxbss.separators.base import Separator, images_of, remainder_of
from jaxbss.signals import Recording, trim


class Status(enum.IntEnum):
    """The gravest thing that went wrong. Traced code gets it as an integer, in place of errors."""

    OK = 0
    NOT_CONVERGED = 1  # it reached `iterations` before `tolerance`
    UNIDENTIFIABLE = 2  # the sources break the method's assumption
    DIVERGED = 3  # the fit is not finite
    RANK_TOO_LOW = 4  # fewer independent channels than the sources need
    NOTHING_TO_SEPARATE = 5  # fewer than two independent channels
    NOT_FINITE = 6  # NaN or infinity in the input


@pytree
class Separation:
    """Separated sources, the separator that gave them, and how the fit went. A pytree.

    Attributes:
        sources: `(samples, sources)`, aligned with the input, loudest first. Each is as the
            reference microphone hears it or, from an instantaneous method, of unit variance.
        separator: Gives `sources` from the input, and separates other data from the same sensors.
        method: What ran, with the settings that were chosen for this input.
        costs: The cost at each iteration. Traced, the last one is repeated up to the maximum.
        iterations: How many ran.
        converged: Whether the cost settled to within the tolerance.
        status: A `Status`.
        unidentified: `(sources,)` booleans, True for those that may still be mixed together.
        posterior: From a Bayesian method, draws of the mixing.
        quality: From `multiscale`, a blind estimate of the sources' mean SI-SDR in dB.
        recording: The input, kept for `images`, `residual` and `reconstruct`.
    """

    sources: Array
    separator: Separator
    method: Method
    costs: Array
    iterations: int | Array
    converged: bool | Array
    status: Status | Array
    unidentified: Array
    posterior: Posterior | None
    quality: Array | None
    recording: Recording

    def images(self) -> Array:
        """Each source at each channel, `(samples, sources, channels)`."""
        return self._trim(images_of(self.separator, self.recording))

    def residual(self) -> Array:
        """The input less its mean and all the images, `(samples, channels)`."""
        everything = jnp.ones(self.sources.shape[-1], bool)
        return self._trim(remainder_of(self.separator, self.recording, everything, False))

    def reconstruct(self, exclude: Sequence[int] = ()) -> Array:
        """The input without the sources in `exclude`, `(samples, channels)`."""
        removed = self.separator.flags(exclude)
        return self._trim(remainder_of(self.separator, self.recording, removed, True))

    def __repr__(self) -> str:
        return (
            f"Separation(sources of shape {jnp.shape(self.sources)}, method={self.method!r}, "
            f"iterations={self.iterations}, status={self.status!r})"
        )

    def _trim(self, signals: Array) -> Array:
        return trim(signals, len(self.sources))
