"""What a method is: a frozen pytree of settings that can fit a separator to a problem."""

import abc
import dataclasses
from typing import Any, ClassVar, NamedTuple, Self

import jax
from jax import Array

from jaxbss.dsp.stft import OVERLAP
from jaxbss.errors import InputError, unknown
from jaxbss.plugins import PlugIn
from jaxbss.pytree import pytree
from jaxbss.separators.base import Separator
from jaxbss.settings import Setting
from jaxbss.solvers.loop import ITERATIONS, TOLERANCE

SEED = Setting(int, "Seed of the random start.", 0, 2**31 - 1)
_ELSEWHERE = {
    **dict.fromkeys(["n_components", "n_src"], "sources"),
    **dict.fromkeys(["max_iter", "n_iter"], "iterations"),
    "random_state": "seed",
    "tol": "tolerance",
    "ortho": "orthogonal",
}


class Shape(NamedTuple):
    """All that is known of a problem without looking at its values."""

    samples: int
    channels: int
    sources: int
    sample_rate: float | None


@pytree
class Method(abc.ABC):
    """A way to separate, with its settings."""

    name: ClassVar[str]
    underdetermined: ClassVar[bool] = False  # whether it can find more sources than channels
    assumption: ClassVar[str]  # what sources must be like for it to tell them apart
    most_channels: ClassVar[int] = 32
    most_sources: ClassVar[int] = 32
    expansion: ClassVar[int] = 1  # values that a fit works on, for each of the input
    starts_from: ClassVar[type] = Separator  # the kind that `initial` must be

    iterations: int = ITERATIONS.field(500)
    tolerance: float | Array = TOLERANCE.field(1e-5)

    def __post_init__(self) -> None:
        for name, (setting, _) in self.settings().items():
            if setting.plugs_in:
                object.__setattr__(self, name, setting.as_tree(getattr(self, name)))

    @classmethod
    def settings(cls) -> dict[str, tuple[Setting, Any]]:
        """Each setting's description and default, by name."""
        declared = (field for field in dataclasses.fields(cls) if "setting" in field.metadata)
        return {field.name: (field.metadata["setting"], field.default) for field in declared}

    def with_settings(self, **changes: Any) -> Self:
        """A copy with `changes`, in which every setting has been checked."""
        settings = self.settings()
        for name in changes.keys() - settings.keys():
            if name in _ELSEWHERE:
                raise InputError(f"What other libraries call {name} is {_ELSEWHERE[name]} here.")
            raise unknown(f"{self.name} setting", name, settings)
        checked: dict[str, Any] = {}
        for name, (setting, default) in settings.items():
            value = changes.get(name, getattr(self, name))
            check = setting.check_static if setting.is_static else setting.check
            checked[name] = None if value is None and default is None else check(name, value)
        return dataclasses.replace(self, **checked)

    def check_size(self, shape: Shape) -> None:
        """Refuse a problem that is too small or too large, before any work is done."""
        self.check_channels(shape.channels)

    def check_channels(self, channels: int) -> None:
        """The part of `check_size` that holds for any excerpt."""
        if channels > self.most_channels:
            raise InputError(
                f"{self.name} takes at most {self.most_channels} channels, not {channels}. "
                "Choose some of them."
            )

    def check_values(self, columns: Any) -> None:  # noqa: B027
        """Refuse settings that contradict the finite `(samples, channels)` input."""

    @property
    def has_users_steps(self) -> bool:
        """Whether the user sets the size of its steps, and so can make it diverge."""
        return False

    @property
    def plug_ins(self) -> list[str]:
        """The names of the settings that hold users' own functions."""
        return [name for name in self.settings() if isinstance(getattr(self, name), PlugIn)]

    @abc.abstractmethod
    def resolve(self, shape: Shape) -> Self:
        """Choose the settings that were left open, and refuse those that do not suit `shape`."""


def check_window(window: int, samples: int) -> None:
    """Refuse a window that the STFT cannot use."""
    if window % OVERLAP:
        raise InputError(f"window must be a multiple of {OVERLAP}, not {window}.")
    if window > samples:
        raise InputError(
            f"A window of {window} samples is longer than the input's {samples}. "
            "Shorten it, or leave it out."
        )


def random_key(seed: int | Array) -> Array:
    """A key of the one kind whose draws do not depend on how many are made."""
    return jax.random.key(seed, impl="threefry2x32")
