"""A config's scenes, methods and metrics, checked, and each named by a digest of all that it is."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jaxbss import checks, loading
from jaxbss.errors import InputError, unknown
from jaxbss.methods.base import Method
from jaxbss.signals import working_type
from jaxbss.sweep import audio, kinds
from jaxbss.sweep.config import (
    MOST_POINTS,
    MOST_RUNS,
    Config,
    Entry,
    Typed,
    count_points,
    naming,
    points,
)

KINDS: dict[str, type[kinds.SceneKind]] = {
    "independent": kinds.Independent,
    "panned": audio.Panned,
    "filters": audio.Filters,
    "simulated": audio.Simulated,
    "measured": audio.Measured,
    "folder": kinds.Folder,
}
BSS_EVAL = "bss_eval"


class Point(NamedTuple):
    """A scene or a method of the grid, as plain values that any process can build it from.

    Attributes:
        name: A kind of scene or a method, or a reference to a plug-in.
        values: Its fields or settings, defaults included.
        shown: Its columns in the tables.
        where: Its entry in the config.
    """

    name: str
    values: Entry
    shown: Entry
    digest: str
    where: str


class Grid(NamedTuple):
    """Every scene meets every method at every seed."""

    scenes: list[Point]
    methods: list[Point]
    seeds: range
    metrics: tuple[str, ...]
    plug_ins: dict[str, str]  # the fingerprint of each reference

    @property
    def runs(self) -> int:
        """How many there are."""
        return len(self.scenes) * len(self.methods) * len(self.seeds)


def scene_kind(name: Any) -> type[kinds.SceneKind]:
    """The class that `name` stands for."""
    kind = KINDS.get(name) or loading.value_of(name)
    if not (isinstance(kind, type) and issubclass(kind, kinds.SceneKind)):
        raise unknown("kind of scene", name, [*KINDS, "a subclass of jaxbss.sweep.SceneKind"])
    return kind


def scene_of(point: Point) -> kinds.SceneKind:
    """The scene that `point` describes."""
    return scene_kind(point.name).model_construct(**point.values)


def method_of(name: str, values: Entry) -> Method | Callable[..., Any]:
    """A method object, or a user's own function of a `Case`, with its settings."""
    given = loading.value_of(name)
    settings = {key: loading.value_of(value) for key, value in values.items() if key != "sources"}
    settings = loading.with_keywords(settings)
    if callable(given) and not isinstance(given, type):
        try:
            inspect.signature(given).bind("case", "seed", **settings)
        except TypeError as error:
            raise InputError(f"{name} is called as (case, seed, **settings): {error}.") from None
        return functools.partial(given, **settings)
    return checks.choose_method(given, None, 0).with_settings(**settings)


@dataclasses.dataclass
class _Reader:
    """Turns entries into points, and loads only the plug-ins that the user has allowed."""

    folder: Path
    allowed: Sequence[str]
    plug_ins: dict[str, str] = dataclasses.field(default_factory=dict)
    hashes: dict[Path, str] = dataclasses.field(default_factory=dict)

    def located(self, value: Any) -> Any:
        """`value`, or the reference to a plug-in in a form that holds in any process."""
        if not loading.is_reference(value):
            return value
        source, _, name = value.rpartition(":")
        if source.endswith(".py"):
            source = str(
                (Path(source) if isinstance(value, Typed) else self.folder / source).resolve()
            )
            allowed = any(Path(each).resolve() == Path(source) for each in self.allowed)
        else:
            allowed = any(f"{source}.".startswith(f"{each}.") for each in self.allowed)
        if not (allowed or isinstance(value, Typed)):
            raise InputError(f"{value} would run code. If you trust it, add --plugin {source}")
        if (reference := f"{source}:{name}") not in self.plug_ins:
            self.plug_ins[reference] = loading.fingerprint(reference)
        return reference

    def digest(self, *parts: Any) -> str:
        """Plug-ins count by what is in them, and not by where they are."""

        def content(value: Any) -> Any:
            return self.plug_ins.get(value, value) if isinstance(value, str) else value

        text = json.dumps(jax.tree.map(content, parts), sort_keys=True, default=lambda _: "path")
        return hashlib.sha256(text.encode()).hexdigest()[:24]

    def hash(self, path: Path) -> str:
        if path not in self.hashes:
            with path.open("rb") as file:
                self.hashes[path] = hashlib.file_digest(file, "sha256").hexdigest()
        return self.hashes[path]

    def scenes(self, given: Entry, where: str) -> Iterator[Point]:
        label = given.pop("label", None)
        with naming(f"{where}.kind"):
            name = self.located(written := given.pop("kind", None))
            kind = scene_kind(name)
        whole = kind.checked(given, where, self.folder)
        with naming(where):
            for part in whole.parts():
                values = dict(part)
                shown = {"scene": label or written} | {f"scene.{key}": given[key] for key in given}
                shown |= {"recording": values["recording"]} if kind.is_recorded else {}
                digest = self.digest(name, values, [self.hash(path) for path in part.files()])
                yield Point(name, values, shown, digest, where)

    def methods(self, given: Entry, where: str, common: Any) -> Iterator[Point]:
        label, written = given.pop("label", None), given.pop("name", None)
        with naming(where):
            if not isinstance(written, str):
                raise InputError("It needs a name, such as picard. 'jaxbss methods' lists them.")
            name, values = self.located(written), {k: self.located(v) for k, v in given.items()}
            if (sources := values.pop("sources", None)) is not None:
                sources = checks.SOURCES.check("sources", sources)
            method = method_of(name, values)
        if isinstance(method, Method):
            settings = {key: getattr(method, key) for key in method.settings()}
            values |= {k: v for k, v in settings.items() if isinstance(v, str | int | float | None)}
        values["sources"] = sources
        shown = {"method": label or written} | {f"method.{key}": given[key] for key in given}
        yield Point(name, values, shown, self.digest(name, values, common), where)


def expand(config: Config, folder: Path, allowed: Sequence[str]) -> Grid:
    """Check every point of `config`, which is in `folder` and may use the `allowed` plug-ins."""
    seeds = range(config.seeds.first, config.seeds.first + config.seeds.count)
    _check_counts(
        count_points(config.scenes, "scenes"), count_points(config.methods, "methods"), len(seeds)
    )
    reader = _Reader(folder, allowed)
    with naming("metrics"):
        metrics = tuple(map(reader.located, config.metrics))
        for name in metrics:
            if name != BSS_EVAL and not callable(loading.value_of(name)):
                raise unknown("extra metric", name, [BSS_EVAL, "FILE.py:function"])
    common = metrics, str(working_type()), importlib.metadata.version("jaxbss")
    grid = Grid(
        _each("scenes", config.scenes, reader.scenes),
        _each("methods", config.methods, functools.partial(reader.methods, common=common)),
        seeds,
        metrics,
        reader.plug_ins,
    )
    _check_counts(*map(len, grid[:3]))  # a folder is a scene for each of its recordings
    return grid


def _check_counts(scenes: int, methods: int, seeds: int) -> None:
    if (runs := scenes * methods * seeds) > MOST_RUNS or max(scenes, methods) > MOST_POINTS:
        raise InputError(
            f"The config has {runs} runs ({scenes} scenes x {methods} methods x {seeds} seeds), "
            f"over the limit of {MOST_RUNS} runs, and of {MOST_POINTS} scenes or methods."
        )


def _each(section: str, entries: list[Entry], read: Callable[..., Iterable[Point]]) -> list[Point]:
    """The distinct points. One that is written twice runs once."""
    found: dict[str, Point] = {}
    for index, entry in enumerate(entries):
        for given in points(entry, where := f"{section}.{index}"):
            for point in read(given, where):
                found.setdefault(point.digest, point)
    # A column that another entry sets shows this one's default.
    named = {key for point in found.values() for key in point.shown if "." in key}
    for point in found.values():
        for key in named - point.shown.keys():
            if (value := point.values.get(key.partition(".")[2])) is not None:
                point.shown[key] = value
    return list(found.values())
