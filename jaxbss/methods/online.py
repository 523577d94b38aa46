"""The methods that adapt as a stream passes."""

import dataclasses
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.costs.statistics import WINDOW
from jaxbss.dsp.correlations import lagged_products
from jaxbss.dsp.sensors import two_are_steady
from jaxbss.dsp.stft import nearest_window
from jaxbss.methods.base import Shape, check_window
from jaxbss.methods.convolutive import ASSUMED_RATE, ConvolutiveMethod, Problem
from jaxbss.methods.instantaneous.identifiability import NON_GAUSSIAN
from jaxbss.methods.spectral.base import CHANGING_LEVELS
from jaxbss.methods.spectral.recipes import MODEL
from jaxbss.methods.streaming import Streaming
from jaxbss.online.base import Adapter
from jaxbss.online.equivariant import Equivariant
from jaxbss.online.feedback import Feedback
from jaxbss.online.stream import AdaptiveSeparator
from jaxbss.online.vectors import Vectors
from jaxbss.pytree import pytree
from jaxbss.separators.base import Separator
from jaxbss.settings import Setting
from jaxbss.solvers.loop import History, closed_form

STEP = Setting(float, "How fast it adapts. Less is more exact, and slower to follow.", 1e-7, 0.5)
MEMORY = Setting(float, "Samples of sound that it remembers. Left out, 10 s of them.", 16, 1e10)
TAPS = Setting(int, "The length of each cross filter.", 1, 4096)
CANCEL = Setting(bool, "Clean only the first channel, of the noise that the others hear.")

_WINDOW_SECONDS, _MEMORY_SECONDS = 0.128, 10
_EASI_STEP = 1e-3
_GAUSSIAN, _CHANCE = 4.0, 5.5  # standard errors, of the kurtosis and of a correlation


@pytree
class OnlineMethod(ConvolutiveMethod, Streaming):
    """`separate` streams the whole recording through it, so the first seconds are still mixed."""

    most_channels: ClassVar[int] = 16
    adapts: ClassVar[bool] = True
    assumption: ClassVar[str] = NON_GAUSSIAN

    def resolve(self, shape: Shape) -> Self:
        return self

    def fit(self, problem: Problem) -> tuple[Separator, History]:
        channels, length = problem.signals.shape
        unit = jnp.eye(channels, dtype=problem.signals.dtype)
        separator = AdaptiveSeparator(
            start=self.stream(Shape(length, channels, channels, None), 0, problem.key),
            project=unit,
            restore=unit,
            reference=jnp.array(0),
            order=jnp.arange(channels),
            sample_rate=None,
        )
        return separator, closed_form(unit[0, 1])

    def is_ambiguous(
        self, separator: Separator, signals: Array, components: Array, kept: Array
    ) -> Array:
        # The outputs' gains move as it adapts, so it is the channels that are judged.
        count = jnp.maximum(kept.sum(), 1)
        squares = signals**2 * kept
        squares /= (squares.sum(1, keepdims=True) + 1e-15) / count
        excess = (squares**2).sum(1) / count - 3
        return (jnp.abs(excess) < _GAUSSIAN * jnp.sqrt(24 / count)).all()


@pytree
class OnlineIVA(OnlineMethod):
    """Independent vector analysis of a live stream of talkers in a room.

    Taniguchi et al., "An auxiliary-function approach to online independent vector analysis for
    real-time blind source separation", HSCMA 2014.
    """

    name: ClassVar[str] = "online-iva"
    assumption: ClassVar[str] = CHANGING_LEVELS

    window: int | None = WINDOW.field(None)
    memory: float | Array | None = MEMORY.field(None)
    model: str = MODEL._replace(other=None).field("gauss")

    def resolve(self, shape: Shape) -> Self:
        rate = shape.sample_rate or ASSUMED_RATE
        window = self.window or nearest_window(min(_WINDOW_SECONDS * rate, shape.samples / 4))
        check_window(window, shape.samples)
        memory = float(_MEMORY_SECONDS * rate) if self.memory is None else self.memory
        return dataclasses.replace(self, window=window, memory=memory)

    def adapter(self, shape: Shape, pickup: Array, key: Array) -> Adapter:
        assert self.window is not None and self.memory is not None, "resolve() comes first"
        return Vectors.start(pickup, self.window, self.memory, self.model == "laplace")

    def is_ambiguous(
        self, separator: Separator, signals: Array, components: Array, kept: Array
    ) -> Array:
        return two_are_steady(signals, kept)


@pytree
class EASI(OnlineMethod):
    """Adaptive ICA of a stream without delays, which converges alike whatever the mixing.

    Cardoso and Laheld, "Equivariant adaptive source separation", IEEE TSP 1996.
    """

    name: ClassVar[str] = "easi"

    step_size: float | Array | None = STEP._replace(most=0.05).field(None)

    def resolve(self, shape: Shape) -> Self:
        # Sound changes its level by the syllable, which the whitening must not follow.
        usual = min(_EASI_STEP, 1 / (shape.sample_rate or 1))
        return dataclasses.replace(self, step_size=usual) if self.step_size is None else self

    def adapter(self, shape: Shape, pickup: Array, key: Array) -> Adapter:
        assert self.step_size is not None, "resolve() comes first"
        return Equivariant.start(pickup, self.step_size)


@pytree
class HeraultJutten(OnlineMethod):
    """The first adaptive separator, for streams in which each channel has its own main source.

    Jutten and Hérault, "Blind separation of sources, part I", Signal Processing, 1991.
    """

    name: ClassVar[str] = "herault-jutten"

    step_size: float | Array = STEP.field(3e-3)

    def adapter(self, shape: Shape, pickup: Array, key: Array) -> Adapter:
        return Feedback.start(pickup, self.step_size, 1, bends=True, one_sided=False)


@pytree
class SAD(OnlineMethod):
    """Symmetric adaptive decorrelation of short causal crosstalk, and adaptive noise cancelling.

    Van Gerven and Van Compernolle, "Signal separation by symmetric adaptive decorrelation:
    stability, convergence, and uniqueness", IEEE TSP 1995.
    """

    name: ClassVar[str] = "sad"
    assumption: ClassVar[str] = "they are steady and white, and the crosstalk has no delay"

    step_size: float | Array = STEP.field(5e-3)
    taps: int = TAPS.field(32)
    cancel: bool = CANCEL.field(False)

    def adapter(self, shape: Shape, pickup: Array, key: Array) -> Adapter:
        return Feedback.start(pickup, self.step_size, self.taps, bends=False, one_sided=self.cancel)

    def is_ambiguous(
        self, separator: Separator, signals: Array, components: Array, kept: Array
    ) -> Array:
        """Causal filters are identified whatever the sources are, but a mere matrix is not."""
        products = jnp.abs(lagged_products(jax.lax.stop_gradient(signals) * kept, self.taps))
        levels = jnp.sqrt(jnp.diagonal(products[..., self.taps]))
        chance = jnp.outer(levels, levels)[..., None] * jax.lax.rsqrt(kept.sum() + 1.0)
        white = (products[..., : self.taps] < _CHANCE * chance).all()
        return white & two_are_steady(signals, kept) & (not self.cancel)
