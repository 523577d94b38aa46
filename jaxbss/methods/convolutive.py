"""What the methods for mixtures with delays and echoes share."""

import abc
from typing import ClassVar

from jax import Array

from jaxbss.dsp.stft import OVERLAP
from jaxbss.errors import InputError
from jaxbss.memory import MOST_BYTES, check_memory
from jaxbss.methods.base import Method, Shape
from jaxbss.pytree import pytree, static
from jaxbss.separators.base import Separator
from jaxbss.solvers.loop import History, Progress

LEAST_SAMPLES = 1024
ASSUMED_RATE = 16_000


@pytree
class Problem:
    """A checked recording, ready to fit.

    Attributes:
        signals: `(channels, length)`, centred, of unit variance, and zero where not `kept`.
        kept: `(length,)`: which samples are neither padding nor masked.
        project: `(channels, input channels)`: `signals` is `project @ x / gain`.
        initial: A separator of `signals` to start from, if any.
        guide: `(sources, length)` estimates to start from, if any.
    """

    signals: Array
    kept: Array
    key: Array
    project: Array
    gain: Array
    initial: Separator | None
    guide: Array | None
    sources: int = static()
    progress: Progress | None = static()

    @property
    def raw_project(self) -> Array:
        """The matrix that gives `signals` from the input in its own units."""
        return self.project / self.gain


@pytree
class ConvolutiveMethod(Method):
    """A method that fits filters, and gives each source as a microphone hears it."""

    expansion: ClassVar[int] = OVERLAP
    counts_talkers: ClassVar[bool] = False  # whether it does so when `sources` is left out
    adapts: ClassVar[bool] = False  # whether it learns as it separates, with no fit before

    def check_size(self, shape: Shape) -> None:
        super().check_size(shape)
        least = LEAST_SAMPLES * max(1, shape.channels // 4)
        if shape.samples < least:
            raise InputError(
                f"The input is too short to separate: {shape.samples} samples, where "
                f"{shape.channels} channels need at least {least}."
            )
        needed = shape.samples * (16 * shape.channels**2 + 150 * (shape.channels + shape.sources))
        check_memory(
            needed,
            f"Cut the {shape.samples} samples of {shape.channels} channels into parts of at most "
            f"{int(shape.samples * MOST_BYTES / needed)} samples.",
        )

    @abc.abstractmethod
    def fit(self, problem: Problem) -> tuple[Separator, History]:
        """Fit a separator with at least `problem.sources` components. Pure and traceable."""

    def quality(self, components: Array) -> Array | None:
        """A blind estimate of the mean SI-SDR of its `components` in dB, if it has one."""
        return None

    @abc.abstractmethod
    def is_ambiguous(
        self, separator: Separator, signals: Array, components: Array, kept: Array
    ) -> Array:
        """Whether two or more `components`, found in `signals`, break the `assumption`."""
