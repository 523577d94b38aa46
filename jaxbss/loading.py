"""Load what `FILE.py:name` or `module:name` refers to, and tell when it has changed."""

import ast
import hashlib
import importlib
import importlib.util
import inspect
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial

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
    digest = hashlib.sha256(name.encode() + b"".join(_CODE[_source(source)].values()))
    for leaf in jax.tree.leaves(load(reference)):
        if isinstance(leaf, Array | np.ndarray):
            digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()


def with_keywords(settings: dict[str, Any]) -> dict[str, Any]:
    """`settings`, with each `cost.nu` given to the function at `cost` as its keyword `nu`.

    Real numbers become its arrays, so that one compiled program serves all their values.
    """
    bound = {name: value for name, value in settings.items() if "." not in name}
    for key in sorted(settings.keys() - bound.keys()):
        (name, _, keyword), value = key.partition("."), settings[key]
        if not callable(function := bound.get(name)):
            raise InputError(f"{key} is for your own function. Give {name} as FILE.py:name.")
        try:
            inspect.signature(function).bind_partial(**{keyword: value})
        except TypeError:
            raise InputError(f"The function at {name} has no parameter {keyword!r}.") from None
        keywords = {keyword: np.asarray(value) if isinstance(value, float) else value}
        if isinstance(function, Partial):
            bound[name] = Partial(function.func, *function.args, **function.keywords | keywords)
        else:
            bound[name] = Partial(function, **keywords)
    return bound


def described(error: BaseException) -> str:
    """An error that a user's own code raised, with the last of their lines that it passed."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    theirs = [(file, line) for file, line in places if any(Path(file) in c for c in _CODE.values())]
    where = "".join(f" ({Path(file).name}, line {line})" for file, line in theirs[-1:])
    text = f"{type(error).__name__}{where}: {str(error).partition(chr(10))[0]}"
    if isinstance(error, jax.errors.JAXTypeError):
        return f"{text}. Your function is traced: use jax.numpy, not numpy, math or if."
    return text


# The files of each plug-in's module, as they were when it was run.
_CODE: dict[Any, dict[Path, bytes]] = {}
_FILES: dict[Path, Any] = {}


def _code(path: Path, root: Path) -> dict[Path, bytes]:
    """That of a file, and of those under `root` that it may import, unless it is installed."""
    installed = root.name.endswith("-packages") or root.is_relative_to(sysconfig.get_path("stdlib"))
    found, waiting = {path: path.read_bytes()}, [] if installed or path.suffix != ".py" else [path]
    while waiting:
        for other in _imports(file := waiting.pop(), found[file], root):
            is_ours = Path(__file__).parent in other.parents
            if other not in found and other.is_file() and not is_ours:
                found[other] = other.read_bytes()
                waiting.append(other)
    return found


def _imports(file: Path, code: bytes, root: Path) -> Iterator[Path]:
    """Where each module that `code` names would be, if it is under `root`."""
    for node in ast.walk(ast.parse(code, file)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
            for alias in node.names:
                place = file.parents[level - 1] if level else root
                for part in filter(None, f"{package}.{alias.name}".split(".")):
                    yield from ((place := place / part).with_suffix(".py"), place / "__init__.py")


def _source(source: str) -> Any:
    return _file(Path(source)) if source.endswith(".py") else _module(source)


def _module(name: str) -> Any:
    """It is imported once, so it stays as it was though its files may change."""
    parts = name.split(".")
    try:
        if not all(map(str.isidentifier, parts)):
            raise ModuleNotFoundError(name)
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"No module {error.name or name!r} is installed. Name a file as FILE.py:name."
        ) from None
    if module not in _CODE:
        if not getattr(module, "__file__", None):
            raise InputError(f"The module {name} has no file. Name one as FILE.py:name.")
        path = Path(inspect.getfile(module)).resolve()
        _CODE[module] = _code(path, path.parents[len(parts) - (path.stem != "__init__")])
    return module


def _file(given: Path) -> Any:
    """It is run again, with the files that it imports, whenever any of them has changed."""
    if not (path := given.resolve()).is_file():
        raise InputError(f"There is no file {given}.")
    known = _CODE.get(_FILES.get(path), {})
    if known and all(file.is_file() and file.read_bytes() == old for file, old in known.items()):
        return _FILES[path]
    spec: Any = importlib.util.spec_from_file_location(f"jaxbss_plugin_{len(_CODE)}", path)
    module = importlib.util.module_from_spec(spec)
    try:
        _CODE[module] = _code(path, path.parent)
        _import_afresh(path.parent, [module, *_FILES.values()])
        sys.modules[spec.name] = module
        # Python's bytecode cache would miss an edit of the same length in the same second.
        exec(compile(_CODE[module][path], path, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"Cannot run {given}: {described(error)}") from error
    _FILES[path] = module
    return module


def _import_afresh(folder: Path, plug_ins: list[Any]) -> None:
    """Let a file import those beside it, as a script does, and not older ones of the same name."""
    helpers = {str(file) for module in plug_ins for file in list(_CODE[module])[1:]}
    for name, module in list(sys.modules.items()):
        if name != "__main__" and getattr(module, "__dict__", {}).get("__file__") in helpers:
            del sys.modules[name]
    earlier = [str(file.parent) for file in _FILES]
    place = next((i for i, entry in enumerate(sys.path) if entry in earlier), len(sys.path))
    sys.path.insert(place, str(folder))
    importlib.invalidate_caches()
