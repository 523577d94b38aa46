"""Users' own functions and networks, as settings of a method."""

import functools
import hashlib
import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxbss.errors import InputError
from jaxbss.pytree import pytree, static


@pytree
class PlugIn:
    """Any callable, as a pytree whose leaves are just its arrays, so that `jit` and `grad` take it.

    An Equinox module, say, also has functions and numbers among its own leaves.
    """

    arrays: list[Array | None]
    others: tuple[Any, ...] = static()
    structure: Any = static()

    @classmethod
    def of(cls, function: Any) -> "PlugIn":
        """Wrap `function`, if it is not wrapped already."""
        if isinstance(function, cls):
            return function
        leaves, structure = jax.tree.flatten(function)
        kinds = [(leaf, isinstance(leaf, Array | np.ndarray)) for leaf in leaves]
        return cls(
            arrays=[leaf if is_array else None for leaf, is_array in kinds],
            others=tuple(None if is_array else leaf for leaf, is_array in kinds),
            structure=structure,
        )

    @property
    def function(self) -> Any:
        """The callable as it was given. In a gradient, its arrays are their gradients."""
        pairs = zip(self.arrays, self.others, strict=True)
        return self.structure.unflatten([a if other is None else other for a, other in pairs])

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)


@jax.tree_util.register_static
class Choice(str):
    """A name that is given for a setting which could be a `PlugIn`, and so is not static."""


def is_reference(text: Any) -> bool:
    """Whether `text` has the form that `load` takes."""
    return isinstance(text, str) and ":" in text and text.rpartition(":")[2].isidentifier()


def value_of(given: Any) -> Any:
    """What `given` names if it is a reference, or else itself."""
    return load(given) if is_reference(given) else given


def load(reference: str) -> Any:
    """The object that `FILE.py:name` or `module:name` names. It runs that file."""
    source, _, name = reference.rpartition(":")
    if not hasattr(module := _source(source), name):
        raise InputError(f"{source} defines no {name!r}.")
    return getattr(module, name)


def fingerprint(reference: str) -> str:
    """A digest of the object's name, the code of its file, and the arrays in it."""
    source, _, name = reference.rpartition(":")
    digest = hashlib.sha256(name.encode() + _code(_source(source)))
    for leaf in jax.tree.leaves(load(reference)):
        if isinstance(leaf, Array | np.ndarray):
            digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()


@functools.cache  # a module that is imported stays as it was, though its file may change
def _code(module: Any) -> bytes:
    return Path(module.__file__).read_bytes()


def _source(source: str) -> Any:
    return _file(Path(source)) if source.endswith(".py") else _module(source)


def _module(name: str) -> Any:
    parts = name.split(".")
    try:
        if all(map(str.isidentifier, parts)):
            return importlib.import_module(name)
    except ModuleNotFoundError as error:
        name = error.name or name
    raise InputError(f"No module {name!r} is installed. Name a file as FILE.py:name.")


def _file(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    code = path.read_bytes()
    name = f"jaxbss_plugin_{path.stem}_{abs(hash((path.resolve(), code)))}"
    if name not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            # Python's bytecode cache would miss an edit of the same length in the same second.
            exec(compile(code, path, "exec"), vars(sys.modules[name]))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
