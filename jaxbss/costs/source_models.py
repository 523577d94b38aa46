"""Models of how a source's power varies over time and frequency.

A model is an immutable pytree. It turns the current outputs into weights, the inverse variances
that a spatial update needs, and into its part of the negative log-likelihood. Weights are
`(bins, outputs, frames)`, or `(outputs, frames)` if all bins share them.
"""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.autodiff import Moving, vjp_at, with_adjoint
from jaxbss.dsp.kernel import apart, kernel
from jaxbss.dsp.observations import Observations, Support
from jaxbss.dsp.sums import add, contract
from jaxbss.errors import InputError
from jaxbss.pytree import pytree, static

_TINY, _LEAST_VARIANCE = 1e-20, 1e-12
_SPREAD, _SHARPENING = 0.1, 20
_IMITATION_STEPS = 20


@pytree
class SourceModel(abc.ABC):
    """What the spectral fit needs from a model of the sources.

    Attributes:
        gains: `(sources, outputs)`: how much of each source is in each output.
    """

    gains: Array

    @abc.abstractmethod
    def update(self, observations: Observations, unmixing: Array) -> tuple[Self, Array, Array]:
        """The model for these outputs, its weights, and its cost, summed over the outputs."""

    def imitate(self, powers: Array, support: Support) -> tuple[Self, Array]:
        """The model and its weights, from the sources' powers `(bins, sources, frames)`."""
        return self, 1 / (self.gains.T @ _envelopes(powers, support))

    def lean(self) -> Self:
        """The model without what `full` can rebuild."""
        return self

    def full(self) -> Self:
        """Undo `lean`."""
        return self


def assignment(sources: int, outputs: int, like: Array) -> Array:
    """Deal the outputs to the sources in turn, as `(sources, outputs)` ones and zeros."""
    return (jnp.arange(outputs) % sources == jnp.arange(sources)[:, None]).astype(like.dtype)


@pytree
class Envelope(SourceModel):
    """All of a source's bins share one level in each frame, as in independent vector analysis.

    The spherical Laplace model is from Kim et al. (2007), and the time-varying Gaussian from
    Ono (2012).
    """

    laplace: bool = static()

    def update(self, observations: Observations, unmixing: Array) -> tuple[Self, Array, Array]:
        shares = self.gains / self.gains.sum(1, keepdims=True)
        return self, *self._follow(shares @ observations.envelopes(unmixing), observations.support)

    def imitate(self, powers: Array, support: Support) -> tuple[Self, Array]:
        return self, self._follow(_envelopes(powers, support), support)[0]

    def _follow(self, levels: Array, support: Support) -> tuple[Array, Array]:
        levels = self.gains.T @ levels
        if self.laplace:
            weights, cost = jax.lax.rsqrt(levels), 2 * jnp.sqrt(levels)
        else:
            weights, cost = 1 / levels, jnp.log(levels) + 1
        return weights, support.over_frames(cost).sum()


def _envelopes(powers: Array, support: Support) -> Array:
    return support.over_bins(powers / support.over_frames(powers)[..., None])


@pytree
class Supplied(SourceModel):
    """A user's function from the sources' powers to their variances, `(sources, bins, frames)`.

    It need not lower any cost. Scheibler and Togami, "Surrogate source model learning for
    determined source separation", ICASSP 2021.
    """

    variances: Callable[[Array], Array]

    def update(self, observations: Observations, unmixing: Array) -> tuple[Self, Array, Array]:
        support, powers = observations.support, observations.heard_powers(unmixing)
        square = len(self.gains) == len(powers)
        powers = powers if square else jnp.tensordot(self.gains, powers, 1)
        variances = jnp.asarray(self.variances(powers))
        if variances.ndim != 3 or any(
            size not in (1, whole)
            for size, whole in zip(variances.shape, powers.shape, strict=True)
        ):
            raise InputError(
                f"model gave variances of shape {variances.shape} for powers of shape "
                f"{powers.shape}. Keep the axes (sources, bins, frames), as keepdims=True does."
            )
        variances = jnp.broadcast_to(variances, powers.shape).astype(powers.dtype)
        variances = variances if square else jnp.tensordot(self.gains.T, variances, 1)
        weights = _by_bin(variances)
        return self, weights, -support.bins @ support.over_frames(_log_product(weights))


@kernel
def _by_bin(variances: Array) -> Array:
    """The weights. A variance of zero is taken to be tiny, and a negative one is an error."""
    return jnp.where(variances < 0, jnp.nan, 1 / (variances + _LEAST_VARIANCE)).swapaxes(0, 1)


@pytree
class LowRank(SourceModel):
    """Each source's variance is a sum of a few spectra with time-varying levels.

    With fixed gains this is ILRMA's model (Kitamura et al., 2016), and with learned gains
    FastMNMF2's (Sekiguchi et al., 2020).

    Attributes:
        spectra: `(bins, sources * bases)`.
        activations: `(sources, bases, frames)`.
        mean_log_weight: Summed over outputs. Taken with the weights, or XLA copies them for it.
    """

    weights: Array
    spectra: Array
    activations: Array
    mean_log_weight: Array
    learns_gains: bool = static()

    @classmethod
    def of(
        cls, support: Support, spectra: Array, activations: Array, gains: Array, learns_gains: bool
    ) -> Self:
        """The model with these factors."""
        weights = _precisions(spectra, activations, gains, learns_gains)
        return cls(
            weights=weights,
            gains=gains,
            spectra=spectra,
            activations=activations,
            mean_log_weight=support.bins @ support.over_frames(_log_product(weights)),
            learns_gains=learns_gains,
        )

    @classmethod
    def start(
        cls, support: Support, gains: Array, bases: int, key: Array, *, learns_gains: bool
    ) -> Self:
        """Nearly flat factors: they first act as one envelope, which ties the bins together."""
        bins, frames = len(support.bins), len(support.frames)
        # Frames come last in the draw, so that padding leaves the earlier values as they are.
        draws = jax.random.uniform(key, (bins + frames, len(gains), bases), jnp.float32)
        draws = (1 - _SPREAD * draws).astype(gains.dtype)
        spectra, activations = draws[:bins].reshape(bins, -1), draws[bins:].transpose(1, 2, 0)
        return cls.of(support, spectra, activations / bases, gains, learns_gains)

    def update(self, observations: Observations, unmixing: Array) -> tuple[Self, Array, Array]:
        support = observations.support
        model, misfit = self._step(observations.powers(unmixing, self.weights), support)
        return model, model.weights, misfit - self.mean_log_weight

    def imitate(self, powers: Array, support: Support) -> tuple[Self, Array]:
        sources, bases, _ = self.activations.shape
        # The sources are in view one by one, so the bases may differ widely, which fits sooner.
        spectra, activations = self.spectra**_SHARPENING, (self.activations * bases) ** _SHARPENING
        spectra *= jnp.repeat(support.over_frames(powers), bases, axis=1)
        alone = self.of(
            support, spectra, activations, jnp.eye(sources, dtype=powers.dtype), learns_gains=False
        )

        def fit(_: int, model: Self) -> Self:
            return model._step(_scaled(powers, model.weights), support)[0]

        alone = jax.lax.fori_loop(0, _IMITATION_STEPS, fit, alone)
        model = self.of(support, alone.spectra, alone.activations, self.gains, self.learns_gains)
        return model, model.weights

    def lean(self) -> Self:
        return dataclasses.replace(self, weights=self.weights[:0])

    def full(self) -> Self:
        weights = _precisions(self.spectra, self.activations, self.gains, self.learns_gains)
        return dataclasses.replace(self, weights=weights)

    def _step(self, scaled: Array, support: Support) -> tuple[Self, Array]:
        """Update every factor from one majoriser (Marmin et al., 2023), given `power · weights²`.

        Rebuilding the variances after each factor, as is usual, converges no faster and passes
        over the data three times as often. Also returns the mean of `power · weights`.
        """
        bins, outputs, frames = scaled.shape
        rising, falling = scaled.reshape(bins, -1), self.weights.reshape(bins, -1)
        shape = (*self.activations.shape[:2], outputs, frames)

        patterns = _transpose(_patterns(self.activations * support.frames, self.gains))
        pull = rising @ patterns
        misfit = support.bins @ (self.spectra * pull).sum(1)
        change = _root_ratio(pull, falling @ patterns)
        counted = self.spectra * support.bins[:, None]
        rising = (_transpose(counted / change) @ rising).reshape(shape)
        falling = (_transpose(counted * change) @ falling).reshape(shape)
        spectra = self.spectra * change

        gains = self.gains
        change = _root_ratio(*(jnp.einsum("sbot,so->sbt", z, gains) for z in (rising, falling)))
        if self.learns_gains:
            counted = self.activations * support.frames
            gains = gains * _root_ratio(
                jnp.einsum("sbot,sbt->so", rising, counted / change),
                jnp.einsum("sbot,sbt->so", falling, counted * change),
            )
        activations = self.activations * change
        return self.of(support, spectra, activations, gains, self.learns_gains), misfit


_transpose = kernel(jnp.matrix_transpose)
_reciprocal = kernel(jnp.reciprocal)


def _root_ratio(rising: Array, falling: Array) -> Array:
    return jnp.sqrt((rising + _TINY) / (falling + _TINY))


def _patterns(activations: Array, gains: Array) -> Array:
    """Each basis's level in each output, `(sources * bases, outputs * frames)`."""
    levels = gains[:, None, :, None] * activations[:, :, None]
    return levels.reshape(-1, gains.shape[1] * activations.shape[-1])


def _precisions(spectra: Array, activations: Array, gains: Array, mixed: bool) -> Array:
    """One over each output's variance, `(bins, outputs, frames)`."""
    sources, bases, frames = activations.shape
    if mixed or bases > 4 or gains.shape[1] != sources:
        return _reciprocal(spectra @ _patterns(activations, gains)).reshape(
            len(spectra), -1, frames
        )
    return _few_precisions(spectra.reshape(-1, sources, bases), activations)


@apart
def _fused_precisions(spectra: Array, activations: Array) -> Array:
    """With a few bases and one output a source, one fused loop beats a matrix product."""
    bases = range(activations.shape[1])
    return 1 / add(spectra[:, :, b, None] * activations[:, b] for b in bases)


def _pull_precisions(moving: Moving, factors: Any, weights: Array, cotangent: Array) -> list[Array]:
    variances = functools.partial(contract, "fsb,sbt->fst")
    return vjp_at(moving, variances, factors, _scaled(-cotangent, weights))


_few_precisions = with_adjoint(
    _fused_precisions, _pull_precisions, lambda *factors: (_fused_precisions(*factors),) * 2
)


@kernel
def _scaled(powers: Array, weights: Array) -> Array:
    return powers * weights * weights


@kernel
def _log_product(weights: Array) -> Array:
    """Sum the logarithms over outputs, taking one logarithm for each pair."""
    outputs = weights.shape[1]
    pairs = (
        weights[:, i] * (weights[:, i + 1] if i + 1 < outputs else 1) for i in range(0, outputs, 2)
    )
    return add(jnp.log(pair) for pair in pairs)
