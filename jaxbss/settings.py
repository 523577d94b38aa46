"""Settings that are declared once, with their meaning and what they allow."""

import dataclasses
import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxbss.errors import InputError, unknown
from jaxbss.plugins import Choice, PlugIn
from jaxbss.pytree import is_traced


class Alternative(NamedTuple):
    """Another form that a setting takes in Python."""

    description: str
    accept: Callable[[Any], Any]  # gives the value to keep, or None if it is not of this form


def plug_in(description: str) -> Alternative:
    """A user's own callable. Its arrays are leaves of the method."""
    return Alternative(description, _as_plug_in)


def _as_plug_in(value: Any) -> PlugIn | None:
    return PlugIn.of(value) if callable(value) else None


class Setting(NamedTuple):
    """What a setting means and allows. Checks, the CLI and the docs all read it from here."""

    kind: type
    summary: str
    least: float = -math.inf
    most: float = math.inf
    choices: tuple[str, ...] = ()
    other: Alternative | None = None

    def field(self, default: Any) -> Any:
        """Declare it on a method."""
        metadata = {"setting": self, "static": self.is_static}
        return dataclasses.field(default=default, metadata=metadata)

    @property
    def plugs_in(self) -> bool:
        """Whether it takes a user's own callable."""
        return self.other is not None and self.other.accept is _as_plug_in

    @property
    def is_static(self) -> bool:
        """Real numbers and plug-ins' arrays are leaves. The rest set the compiled program."""
        return self.kind is not float and not self.plugs_in

    def as_tree(self, value: Any) -> Any:
        """The `value` of a setting that `plugs_in`, in a form that JAX takes as an argument."""
        return Choice(value) if isinstance(value, str) else _as_plug_in(value) or value

    def check(self, name: str, value: Any) -> Any:
        """Return `value` as a plain Python value, or raise an error that says what is allowed."""
        if self.other and (accepted := self.other.accept(value)) is not None:
            return accepted
        if self.kind is object:
            raise InputError(f"{name} must be {self.allowed}, not {value!r}.")
        if self.kind is bool:
            if not isinstance(value, bool | np.bool):
                raise InputError(f"{name} must be {self.allowed}, not {value!r}.")
            return bool(value)
        if self.choices:
            if not isinstance(value, str) or value not in self.choices:
                other = f" Python also takes {self.other.description}." if self.other else ""
                raise InputError(f"{unknown(name, value, self.choices)}{other}")
            return value
        if is_traced(value):
            return value
        if isinstance(value, np.ndarray | Array) and value.ndim == 0:
            value = value.item()
        real = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if not (real and abs(value) < math.inf and self.least <= value <= self.most) or (
            value != self.kind(value)
        ):
            other = f" or {self.other.description}" if self.other else ""
            raise InputError(f"{name} must be {self.allowed}{other}, not {value!r}.")
        return self.kind(value)

    def check_static(self, name: str, value: Any) -> Any:
        """As `check`, for a value that sets the compiled program."""
        if is_traced(value):
            raise InputError(f"{name} sets the compiled program, so it cannot be traced.")
        return self.check(name, value)

    @property
    def allowed(self) -> str:
        """The allowed values in words."""
        if self.choices:
            return " or ".join(self.choices)
        if self.kind is object and self.other:
            return self.other.description + ", in Python" * (not self.plugs_in)
        if self.kind is bool:
            return "true or false"
        noun = "a whole number" if self.kind is int else "a number"
        if self.most == math.inf:
            return f"{noun} of at least {self.least:g}"
        return f"{noun} from {self.least:.10g} to {self.most:.10g}"
