"""Load what `FILE.py:name` or `module:name` refers to, and tell when it has changed."""

import ast
import functools
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxbss.errors import InputError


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
    """A digest of the object's name, the code that it comes from, and the arrays in it."""
    source, _, name = reference.rpartition(":")
    digest = hashlib.sha256(name.encode() + _code(_source(source)))
    for leaf in jax.tree.leaves(load(reference)):
        if isinstance(leaf, Array | np.ndarray):
            digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()


@functools.cache  # a module that is imported stays as it was, though its file may change
def _code(module: Any) -> bytes:
    """That of the module, and of the files in its folder or package that it may import."""
    path = Path(module.__file__).resolve()
    root = path.parents[module.__name__.count(".") + (path.stem == "__init__")]
    found, waiting = {path: path.read_bytes()}, [] if root.name.endswith("-packages") else [path]
    while waiting:
        for other in _imports(file := waiting.pop(), found[file], root):
            if (
                other not in found
                and other.is_file()
                and Path(__file__).parent not in other.parents
            ):
                found[other] = _as_imported(other)
                waiting.append(other)
    return b"".join(found.values())


_as_imported = functools.cache(Path.read_bytes)


def _imports(file: Path, code: bytes, root: Path) -> Iterator[Path]:
    """Where each module that `code` names would be, if it is under `root`."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
            for alias in node.names:
                place = file.parents[level - 1] if level else root
                for part in filter(None, f"{package}.{alias.name}".split(".")):
                    yield from ((place := place / part).with_suffix(".py"), place / "__init__.py")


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
    name = f"jaxbss_plugin_{path.stem.replace('.', '_')}_{abs(hash((path.resolve(), code)))}"
    if name not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        if (folder := str(path.resolve().parent)) not in sys.path:
            sys.path.append(folder)  # as a script does, it can import the files beside it
        try:
            # Python's bytecode cache would miss an edit of the same length in the same second.
            exec(compile(code, path, "exec"), vars(sys.modules[name]))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
