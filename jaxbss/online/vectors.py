"""Independent vector analysis, a frame at a time.

Taniguchi et al., "An auxiliary-function approach to online independent vector analysis for
real-time blind source separation", HSCMA 2014.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import small
from jaxbss.dsp.stft import OVERLAP, SQUARED_WINDOW_MEAN, hann
from jaxbss.online.base import Adapter, Level
from jaxbss.pytree import pytree, static
from jaxbss.solvers.spatial import UPDATES, Demixing

_LOADING, _FLOOR = 1e-5, 1e-2
_OFFSET_BINS = 2  # those that a constant reaches
_TRUSTED_FRAMES = 4


class _Fit(NamedTuple):
    unmixing: Array  # (outputs, channels, bins)
    weighted: Array  # (outputs, channels, channels, bins), at the stream's usual level
    plain: Array  # (channels, channels, bins)
    level: Level


@pytree
class Vectors(Adapter):
    """A matrix for each bin, and the samples that are between frames.

    Attributes:
        memory: The frames that it remembers.
        heard: `(channels, window)`, the last input.
        pending: `(outputs, window)`, the next output so far.
        filled: The samples since the last frame.
    """

    memory: Array
    fit: _Fit
    heard: Array
    pending: Array
    filled: Array
    laplace: bool = static()

    @classmethod
    def start(cls, pickup: Array, window: int, memory: float | Array, laplace: bool) -> Self:
        """With each output one channel. `memory` is in samples."""
        size = len(pickup)
        nothing, silence = (
            jnp.zeros((size, size, window // 2 + 1), complex),
            jnp.zeros((size, window)),
        )
        return cls(
            pickup=pickup,
            memory=jnp.maximum(jnp.asarray(memory * OVERLAP / window, float), 2 * size),
            fit=_Fit(
                small.identity(nothing), jnp.stack([nothing] * size), nothing, Level.unknown()
            ),
            heard=silence,
            pending=silence,
            filled=jnp.zeros((), int),
            laplace=laplace,
        )

    @property
    def latency(self) -> int:
        return self.heard.shape[-1]

    def advance(self, signals: Array, count: int | Array) -> tuple[Self, Array]:
        window, length = self.latency, signals.shape[1]
        hop, stream = window // OVERLAP, jnp.concatenate([self.heard, signals], 1)

        def cut(buffer: Array, start: int | Array) -> Array:
            return jax.lax.dynamic_slice_in_dim(buffer, start, window, 1)

        def visit(carry: tuple[_Fit, Array], end: Array) -> tuple[tuple[_Fit, Array], None]:
            fit, output = carry
            fit, frame = jax.lax.cond(
                end <= count,
                lambda: self._take(fit, cut(stream, end)),
                lambda: (fit, 0 * self.pending),
            )
            return (
                fit,
                jax.lax.dynamic_update_slice_in_dim(output, cut(output, end) + frame, end, 1),
            ), None

        ends = hop * jnp.arange(1, -(-length // hop) + 1) - self.filled
        start = self.fit, jnp.pad(self.pending, ((0, 0), (0, length)))
        fit, output = jax.lax.scan(visit, start, ends)[0]
        between: Any = {"heard": cut(stream, count), "pending": cut(output, count)}
        moved = dataclasses.replace(self, fit=fit, filled=(self.filled + count) % hop, **between)
        return moved, output[:, :length]

    def _take(self, fit: _Fit, frame: Array) -> tuple[_Fit, Array]:
        size, window = frame.shape
        taper = hann(window, frame)
        spectra = jnp.fft.rfft(frame * taper)
        varying = jnp.arange(spectra.shape[1]) >= _OFFSET_BINS
        level, _, share = fit.level.after((small.power(spectra) * varying).mean(), self.memory)
        x, kept = spectra * level.scale, (1 - share) * (fit.level.power * level.scale * level.scale)
        outer = share * x[:, None] * x.conj()
        plain = kept * fit.plain + outer

        # As offline, each output is at unit power in every bin, and quiet bins count less.
        loudness = small.trace(plain) / size
        usual = small.dot(fit.unmixing, small.matvec(plain, fit.unmixing.conj())).real
        usual += _LOADING * (loudness + _LOADING) * small.squared_norm(fit.unmixing)
        counts = varying * loudness / (loudness + 1) + 1e-12
        envelopes = (small.power(small.matvec(fit.unmixing, x)) * (counts / usual)).sum(
            1
        ) / counts.sum() + _FLOOR
        weights = jax.lax.rsqrt(envelopes) if self.laplace else 1 / envelopes
        weighted = kept * fit.weighted + weights[:, None, None, None] * outer

        # Until there are frames enough, each output is drawn to its own channel.
        doubt = jnp.exp(-level.seen / (_TRUSTED_FRAMES * size))
        unit = jnp.eye(size)
        ridge = (_LOADING + doubt * (1 - unit / 2))[:, :, None] * unit
        scaled = weighted * (1 / (loudness + _LOADING)) + ridge[..., None]
        demixing = UPDATES["exact" if size == 2 else "ip"](Demixing.of(fit.unmixing), scaled)
        gains = (self.pickup[:, None, None] * demixing.mixing).sum(0)
        sources = jnp.fft.irfft(gains * small.matvec(demixing.unmixing, spectra), window)
        return _Fit(demixing.unmixing, weighted, plain, level), sources * (
            taper / (OVERLAP * SQUARED_WINDOW_MEAN)
        )
