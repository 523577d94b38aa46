"""Turn awkward requests and recordings into clear errors and warnings."""

import warnings
from collections.abc import Sequence
from typing import Any, cast

import jax.numpy as jnp
import numpy as np

from jaxbss.dsp.counting import CRITERIA, as_criterion
from jaxbss.dsp.sensors import Sensors
from jaxbss.errors import CALLER, InputError, SeparationWarning, listed, unknown
from jaxbss.methods import METHODS
from jaxbss.methods.base import Method, Shape
from jaxbss.methods.instantaneous.base import InstantaneousMethod
from jaxbss.pytree import is_traced
from jaxbss.separators.base import Separator
from jaxbss.separators.instantaneous import InstantaneousSeparator
from jaxbss.settings import Alternative, Setting
from jaxbss.signals import as_columns, as_mask, working_type

SAMPLE_RATE = Setting(float, "Samples per second.", 1e-6, 1e9)
SOURCES = Setting(
    int,
    "How many sources to find.",
    1,
    1024,
    other=Alternative(f"{', '.join(map(repr, CRITERIA))} or a share under 1", as_criterion),
)

_LEAST_AUDIO_RATE, _MOST_MICROPHONES = 8000, 16
_MOST_NAMED = 8


def choose_method(method: str | Method | None, sample_rate: float | None, channels: int) -> Method:
    """The method object that `method` names, or the default for this kind of data."""
    if isinstance(method, Method):
        return method
    if isinstance(method, type) and issubclass(method, Method):
        return method()
    if method is None:
        if sample_rate is None or (
            sample_rate >= _LEAST_AUDIO_RATE and channels > _MOST_MICROPHONES
        ):
            raise InputError(
                f"Give the sample_rate, or name a method. Audio at {_LEAST_AUDIO_RATE} Hz or more, "
                f"with at most {_MOST_MICROPHONES} channels, defaults to 'multiscale', and slower "
                f"signals to 'picard'; this has {channels} channels and sample_rate={sample_rate}. "
                f"The methods are {listed(METHODS)}."
            )
        method = "multiscale" if sample_rate >= _LEAST_AUDIO_RATE else "picard"
    if not isinstance(method, str) or method not in METHODS:
        if isinstance(method, int | float):
            raise InputError(f"The second argument is the method. Write sample_rate={method}.")
        raise unknown("method", method, METHODS)
    return METHODS[method]()


def instantaneous_method(method: str | Method, user: str) -> Method:
    """The method object that `method` names, which `user` needs to be instantaneous."""
    method = choose_method(method, None, 0)
    if not isinstance(method, InstantaneousMethod):
        able = (name for name, kind in METHODS.items() if issubclass(kind, InstantaneousMethod))
        raise InputError(
            f"{user} needs one matrix, which {method.name} does not fit. Use one of {listed(able)}."
        )
    return method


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
    mask = as_mask(mask, samples)
    if not is_traced(mask) and mask.all():
        raise InputError("There is nothing to separate: mask leaves out every sample.")
    return (jnp if is_traced(mask) else np).pad(mask, (0, length - samples))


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


def initial_unmixing(method: Method, initial: Any, shape: Shape) -> Any:
    """The `(sources, channels)` matrix that an instantaneous fit is to start from, if any."""
    if initial is None:
        return None
    if isinstance(initial, Separator):
        check_initial(method, initial, shape._replace(sources=len(initial.order)))
        return cast(InstantaneousSeparator, initial).unmixing
    matrix = as_columns(initial, "initial matrix")
    if matrix.shape[1] != shape.channels or not 0 < len(matrix) <= shape.channels:
        raise InputError(
            f"initial must be a separator, or an unmixing matrix of shape (sources, "
            f"{shape.channels}), not {matrix.shape}."
        )
    if not is_traced(matrix):
        peaks = np.abs(matrix).max(0)
        if np.linalg.matrix_rank(matrix / np.where(peaks > 0, peaks, 1.0)) < len(matrix):
            raise InputError("The rows of the initial matrix must be independent.")
    return matrix.astype(working_type())


def check_initial_sources(initial: Any, sources: int) -> None:
    """Refuse an unmixing matrix for another number of sources."""
    if initial is not None and len(initial) != sources:
        raise InputError(f"initial separates {len(initial)} sources, but this fit has {sources}.")


def number_of_talkers(sources: Any) -> int | None:
    """`sources` for a convolutive method, or None if they are to be counted."""
    sources = None if sources is None else SOURCES.check_static("sources", sources)
    if isinstance(sources, str) and sources != "auto":
        raise InputError(f"{sources!r} is for instantaneous methods. Give 'auto' or a number.")
    return None if sources == "auto" else sources


def check_countable(criterion: str, data: Any) -> None:
    """Refuse to count the sources of traced `data`."""
    if is_traced(data):
        raise InputError(
            f"sources={criterion!r} sets the shape of the result from the data, so it cannot be "
            "traced. Give a number."
        )


def check_sources(method: Method, sources: int, rank: int) -> None:
    """Refuse more sources than the method can find."""
    if sources > rank and not method.underdetermined:
        able = listed(name for name, other in METHODS.items() if other.underdetermined)
        raise InputError(
            f"{method.name} cannot find {sources} sources in data of rank {rank}. "
            f"Ask for at most {rank}, or use a method that can: {able}."
        )
    if sources > method.most_sources:
        raise InputError(
            f"{method.name} finds at most {method.most_sources} sources, not {sources}. Ask for "
            "fewer, or use another method."
        )


def check_sensors(
    sensors: Sensors, reference: int | None, names: Sequence[str] = (), depth: int = 1
) -> None:
    """Name the channels that add nothing: in an error if too few are left, else in a warning."""
    flat, hiss, rank = np.asarray(sensors.flat), np.asarray(sensors.hiss), int(sensors.rank)
    if flat.all():
        raise InputError("There is nothing to separate: every channel is silent or constant.")
    labels = [repr(name) for name in names] or range(len(flat))
    faults = [f"channel {labels[c]} is silent" for c in np.flatnonzero(flat)]
    faults += [
        f"channel {labels[c]} has only noise that no other shares" for c in np.flatnonzero(hiss)
    ]
    for channel in np.flatnonzero(sensors.redundant):
        weights = np.abs(sensors.regression[channel])
        others = [labels[c] for c in np.flatnonzero(weights > 0.01 * weights.max())]
        relation = "a copy of channel" if len(others) == 1 else "a weighted sum of channels"
        named = listed(others) if len(others) <= _MOST_NAMED else f"{others[0]} to {others[-1]}"
        usual = ", as after an average reference" * (len(others) > _MOST_NAMED)
        faults.append(f"channel {labels[channel]} is {relation} {named}{usual}")
    if not faults:
        return
    reason = listed(faults) + ("" if names else " (counting from 0)")
    if rank < 2:
        raise InputError(
            f"There is nothing to separate: {reason}. It takes two channels that differ."
        )
    if reference is not None and (flat | hiss)[reference]:
        raise InputError(f"No source can be heard at reference {reference}: {reason}.")
    message = f"The data has rank {rank}, not {len(flat)}: {reason}."
    warnings.warn(message, SeparationWarning, stacklevel=CALLER + depth)  # calls in a pipeline
