"""Save and load separators and streams as arrays and JSON, so that opening one never runs code."""

import dataclasses
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbss.errors import InputError
from jaxbss.files import PathLike, staged
from jaxbss.methods import METHODS
from jaxbss.online.stream import AdaptiveSeparator, Stream
from jaxbss.pytree import is_traced
from jaxbss.separators.base import Separator
from jaxbss.separators.blended import BlendedSeparator
from jaxbss.separators.clustered import ClusteredSeparator
from jaxbss.separators.fir import FIRSeparator
from jaxbss.separators.instantaneous import InstantaneousSeparator
from jaxbss.separators.spectral import SpectralSeparator
from jaxbss.separators.tracked import BoundSeparator

FORMAT, VERSION = "jaxbss separator", 1
MOST_BYTES, _MOST_HEADER_BYTES = 2e9, 2**22
_KINDS: dict[str, type[Separator]] = {
    "spectral": SpectralSeparator,
    "blended": BlendedSeparator,
    "clustered": ClusteredSeparator,
    "adaptive": AdaptiveSeparator,
    "fir": FIRSeparator,
    "instantaneous": InstantaneousSeparator,
}
_TYPES = {"c": complex, "f": float, "i": int, "u": np.uint32}
_HEADER = "header"


def save(path: PathLike, separator: Separator | Stream) -> None:
    """Write a separator or a stream's state to exactly `path`, as `.npz`. Replaces any file."""
    if not isinstance(separator, Separator | Stream) or is_traced(separator):
        raise InputError(
            "Write save(path, result.separator), outside jit, vmap and grad. "
            f"The second argument is of type {type(separator).__name__}."
        )
    if isinstance(separator, BoundSeparator):
        separator.refuse()
    if (
        separator.adapter.pickup.ndim > 1
        if isinstance(separator, Stream)
        else separator.reference.ndim
    ):
        raise InputError("This is a batch of separators. Save each one on its own.")
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": VERSION, "separator": _describe(separator, "", arrays)}
    arrays[_HEADER] = np.array(json.dumps(header))
    with staged([Path(path)]) as (draft,), draft.open("wb") as file:
        np.savez(file, **arrays)


def load(path: PathLike) -> Any:
    """Read the separator or stream that `save` or the command line wrote."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise InputError(f"{path} holds more than the limit of {MOST_BYTES / 1e9:.0f} GB.")
        with np.load(path, allow_pickle=False) as arrays:
            if (text := arrays[_HEADER]).nbytes > _MOST_HEADER_BYTES:
                raise ValueError("its header is over the limit")
            header = json.loads(str(text))
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            if header["version"] > VERSION:
                raise InputError(
                    f"{path} has format version {header['version']}, and this jaxbss reads up to "
                    f"{VERSION}. Upgrade jaxbss."
                )
            separator = _build(header["separator"], _Once(arrays, set()))
        if not (isinstance(separator, Stream) or _is_sound(separator)):
            raise ValueError("its arrays do not fit together")
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (
        zipfile.BadZipFile,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RuntimeError,
        MemoryError,
        EOFError,
        zlib.error,
    ) as error:
        raise InputError(f"{path} is not a saved separator, or is damaged: {error}.") from None
    return separator


def _describe(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    """The JSON form of `value`, whose arrays are moved to `arrays` and referred to by name."""
    if isinstance(value, Separator):
        kind = next(kind for kind, cls in _KINDS.items() if type(value) is cls)
        fields = {
            field.name: _describe(getattr(value, field.name), f"{name}.{field.name}", arrays)
            for field in dataclasses.fields(value)
        }
        return {"kind": kind, "fields": fields}
    if isinstance(value, Stream):
        leaves = _describe(tuple(jax.tree.leaves(value)), name + ".state", arrays)
        return {"stream": value.origin._asdict(), "leaves": leaves}
    if isinstance(value, tuple):
        return [_describe(item, f"{name}.{index}", arrays) for index, item in enumerate(value)]
    if isinstance(value, jax.Array | np.ndarray):
        arrays[name[1:]] = np.asarray(value)
        return {"array": name[1:]}
    return value


def _is_sound(separator: Separator) -> bool:
    rate = separator.sample_rate
    return separator.is_consistent() and len(separator.order) > 0 and (rate is None or rate > 0)


class _Once(NamedTuple):
    """Reads each array once, so that a small file cannot ask for any amount of memory."""

    archive: Any
    taken: set[str]

    def take(self, name: str) -> np.ndarray:
        if name in self.taken:
            raise ValueError(f"{name} is used twice")
        self.taken.add(name)
        return self.archive[name]


def _build(description: Any, arrays: _Once) -> Any:
    match description:
        case {"kind": kind, "fields": fields}:
            return _KINDS[kind](**{name: _build(item, arrays) for name, item in fields.items()})
        case {"stream": origin, "leaves": leaves}:
            return _stream(_build(leaves, arrays), **origin)
        case {"array": name}:
            if not np.isfinite(array := arrays.take(name)).all():
                raise ValueError(f"{name} is not finite")
            return jax.numpy.asarray(array, _TYPES[array.dtype.kind])
        case list():
            return tuple(_build(item, arrays) for item in description)
    return description


def _stream(leaves: Any, method: str, settings: Any, **arguments: Any) -> Stream:
    """The state with those `leaves`, which must be shaped as a new one's would be."""
    streaming: Any = METHODS[method]().with_settings(**dict(settings))
    shapes, structure = jax.tree.flatten(jax.eval_shape(lambda: streaming.init(**arguments)))
    if [(s.shape, s.dtype) for s in shapes] != [(leaf.shape, leaf.dtype) for leaf in leaves]:
        raise ValueError("its arrays do not fit together")
    return jax.tree.unflatten(structure, leaves)
