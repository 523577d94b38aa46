"""Turn awkward requests and recordings into clear errors and warnings."""

import warnings
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxbss.dsp.sensors import Sensors
from jaxbss.errors import InputError, SeparationWarning, listed, unknown
from jaxbss.methods import METHODS
from jaxbss.methods.base import Method, Shape
from jaxbss.pytree import is_traced
from jaxbss.separation import Separation, Status
from jaxbss.separators.base import Separator
from jaxbss.settings import Setting

SAMPLE_RATE = Setting(float, "Samples per second.", 1e-6, 1e9)
SOURCES = Setting(int, "How many sources to find.", 1, 32)
SEED = Setting(int, "Seed of the random start.", 0, 2**31 - 1)

_LEAST_AUDIO_RATE, _MOST_MICROPHONES = 8000, 16
_CALLER = 4  # stack levels from a check to the user's call, through `separate` and `run`


def choose_method(method: str | Method | None, sample_rate: float | None, channels: int) -> Method:
    """The method object that `method` names, or the default for this kind of data."""
    if isinstance(method, Method):
        return method
    if isinstance(method, type) and issubclass(method, Method):
        return method()
    if method is None:
        if sample_rate is None or sample_rate < _LEAST_AUDIO_RATE or channels > _MOST_MICROPHONES:
            raise InputError(
                f"Give the sample_rate, or name a method: {listed(METHODS)}. Only audio at "
                f"{_LEAST_AUDIO_RATE} Hz or more, with at most {_MOST_MICROPHONES} channels, "
                f"defaults to 'multiscale'; this has {channels} channels and sample_rate="
                f"{sample_rate}. ('picard', the default for slower signals, is still to come.)"
            )
        method = "multiscale"
    if not isinstance(method, str) or method not in METHODS:
        if isinstance(method, int | float):
            raise InputError(f"The second argument is the method. Write sample_rate={method}.")
        raise unknown("method", method, METHODS)
    return METHODS[method]()


def check_layout(samples: int, channels: int) -> None:
    """Refuse shapes that no method can separate."""
    if samples == 0 or channels == 0:
        raise InputError("There is nothing to separate: the input is empty.")
    if channels > samples:
        raise InputError(
            f"The input has shape ({samples}, {channels}): more channels than samples. "
            "Signals are (samples, channels), so transpose it."
        )
    if channels == 1:
        raise InputError(
            "There is nothing to separate: the input is mono, and sources are told apart by how "
            "they differ between two or more channels."
        )


def padded_mask(mask: Any, samples: int, length: int) -> Any:
    """Check `mask`, and pad it to `length`."""
    library: Any = jnp if is_traced(mask) else np
    mask = library.asarray(mask)
    if mask.shape != (samples,) or mask.dtype != bool:
        raise InputError(
            f"mask must be {samples} booleans, True for samples to leave out, not {mask.dtype} of "
            f"shape {mask.shape}."
        )
    if not is_traced(mask) and mask.all():
        raise InputError("There is nothing to separate: mask leaves out every sample.")
    return library.pad(mask, (0, length - samples))


def check_initial(method: Method, initial: Any, shape: Shape) -> None:
    """Refuse a warm start that does not suit the problem."""
    _, channels, sources, sample_rate = shape
    if not isinstance(initial, Separator):
        raise InputError(
            f"initial must be a separator, such as result.separator, not {type(initial).__name__}."
        )
    if not isinstance(initial, method.starts_from):
        raise InputError(
            f"{method.name} starts only from a {method.starts_from.__name__}, such as its own "
            f"result has, not from a {type(initial).__name__}."
        )
    if (initial.channels, len(initial.order)) != (channels, sources):
        raise InputError(
            f"initial separates {len(initial.order)} sources from {initial.channels} channels, "
            f"but this fit has {sources} sources and {channels} channels."
        )
    initial.check_rate(sample_rate)


def check_sources(method: Method, sources: int, rank: int) -> None:
    """Refuse more sources than the method can find."""
    if sources > rank and not method.underdetermined:
        able = listed(name for name, other in METHODS.items() if other.underdetermined)
        raise InputError(
            f"{method.name} cannot find {sources} sources in data of rank {rank}. "
            f"Ask for at most {rank}, or use a method that can: {able}."
        )


def check_sensors(sensors: Sensors, reference: int | None) -> None:
    """Name the channels that add nothing: in an error if too few are left, else in a warning."""
    flat, hiss, rank = np.asarray(sensors.flat), np.asarray(sensors.hiss), int(sensors.rank)
    if flat.all():
        raise InputError("There is nothing to separate: every channel is silent or constant.")
    faults = [f"channel {c} is silent" for c in np.flatnonzero(flat)]
    faults += [f"channel {c} has only noise that no other shares" for c in np.flatnonzero(hiss)]
    for channel in np.flatnonzero(sensors.redundant):
        weights = np.abs(sensors.regression[channel])
        others = np.flatnonzero(weights > 0.01 * weights.max())
        relation = "a copy of channel" if len(others) == 1 else "a weighted sum of channels"
        faults.append(f"channel {channel} is {relation} {listed(others)}")
    if not faults:
        return
    reason = f"{listed(faults)} (counting from 0)"
    if rank < 2:
        raise InputError(
            f"There is nothing to separate: {reason}. It takes two channels that differ."
        )
    if reference is not None and (flat | hiss)[reference]:
        raise InputError(f"No source can be heard at reference {reference}: {reason}.")
    message = f"The data has rank {rank}, not {len(flat)}: {reason}."
    warnings.warn(message, SeparationWarning, stacklevel=_CALLER)


def check_result(result: Separation) -> None:
    """Say so if the fit cannot be trusted."""
    if result.status == Status.DIVERGED and result.method.has_users_steps:
        raise InputError(
            f"{result.method.name} diverged after {result.iterations} iterations. Lower the "
            "solver's step or learning rate, or leave solver out."
        )
    if result.status == Status.DIVERGED:
        raise FloatingPointError(
            f"{result.method.name} diverged after {result.iterations} iterations. This is a fault "
            "in jaxbss: please report it with the input. Another method may work."
        )
    if message := concern(result):
        warnings.warn(message, SeparationWarning, stacklevel=_CALLER)


def concern(result: Separation) -> str | None:
    """Why a finished fit should be doubted, if it should."""
    method = result.method
    if result.status == Status.UNIDENTIFIABLE:
        return (
            f"{method.name} cannot identify these sources, so they may still be mixed: "
            f"{method.assumption}."
        )
    if result.status == Status.NOT_CONVERGED:
        return (
            f"{method.name} did not converge in {result.iterations} iterations. Raise iterations, "
            "or set tolerance=0 to run a fixed number."
        )
    return None
