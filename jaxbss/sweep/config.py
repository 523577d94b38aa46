"""Read a sweep's YAML file, apply overrides to it, and expand its grids."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import pydantic
from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, YAMLError

from jaxbss.errors import InputError, listed, unknown

MOST_BYTES, MOST_POINTS, MOST_RUNS = 2**18, 200_000, 10_000_000
MOST_VALUES, MOST_DEPTH = 1_000_000, 16
Entry = dict[str, Any]
Seed = Annotated[int, pydantic.Field(ge=0, lt=2**31)]


class Typed(str):
    """Text from the command line, where a path starts at the working folder."""


class Section(pydantic.BaseModel, extra="forbid", strict=True, allow_inf_nan=False):
    """A mapping with typed keys."""

    @classmethod
    def checked(cls, values: Any, where: str = "", folder: Path = Path()) -> Any:
        """Validate `values`, which stand at `where` in a config that is in `folder`."""
        with naming(where):
            for name in values.keys() - cls.model_fields.keys():
                raise unknown("key", name, cls.model_fields)
        try:
            return cls.model_validate(values, context=folder)
        except pydantic.ValidationError as error:
            first = error.errors(include_input=False)[0]
            key = ".".join(filter(None, [where, *map(str, first["loc"])]))
            raise InputError(f"{key}: {first['msg'].removeprefix('Value error, ')}") from None


class Seeds(Section):
    """A run of seeds."""

    first: Seed = 0
    count: int = pydantic.Field(default=1, ge=1, le=MOST_RUNS)


class Figure(Section):
    """A score `y` against a column `x`. Without `x`, the methods stand side by side."""

    y: str = "si_sdr"
    x: str | None = None


class Config(Section):
    """The file's top level."""

    scenes: list[Entry] = pydantic.Field(min_length=1)
    methods: list[Entry] = pydantic.Field(min_length=1)
    seeds: Seeds = Seeds()
    metrics: list[str] = []
    figures: list[Figure] = [Figure()]


@contextlib.contextmanager
def naming(where: str) -> Iterator[None]:
    """Say in any error which key it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}" if where else str(error)) from None


def read(path: Path, overrides: Sequence[str]) -> Config:
    """The config in `path`, after each `KEY=VALUE`."""
    with path.open("rb") as file:
        text = file.read(MOST_BYTES + 1)
    if len(text) > MOST_BYTES:
        raise InputError(f"{path} is over the limit of {MOST_BYTES // 1024} kB for a config.")
    tree = _parse(text, str(path))
    if not isinstance(tree, dict):
        raise InputError(f"{path} must be a mapping with the keys scenes and methods.")
    tree = _in_full(tree)
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, as in seeds=5, not {override!r}.")
        with naming(f"--set {key}"):
            tree = _in_full(_with(tree, key.split("."), _typed(_parse(value, "the value"))))
    return Config.checked(tree)


def count_points(entries: list[Entry], section: str) -> int:
    """How many `points` the entries have in all, without making any."""
    sizes = (map(len, _axes(entry, f"{section}.{index}")) for index, entry in enumerate(entries))
    return sum(map(math.prod, sizes))


def points(entry: Entry, where: str) -> Iterator[Entry]:
    """Each combination of the entry's lists. Those under `paired` go in step."""
    for parts in itertools.product(*_axes(entry, where)):
        yield {str(name): value for part in parts for name, value in part.items()}


def _axes(entry: Entry, where: str) -> list[list[Entry]]:
    paired = entry.get("paired", {})
    if not (isinstance(paired, dict) and all(isinstance(v, list) for v in paired.values())):
        raise InputError(f"{where}.paired must map names to lists.")
    if len({len(values) for values in paired.values()}) > 1:
        raise InputError(f"{where}.paired: {listed(paired)} must be equally long.")
    for name in paired.keys() & entry.keys():
        raise InputError(f"{where}.{name} is given twice, also under paired.")
    axes = [{name: _listed(value)} for name, value in entry.items() if name != "paired"]
    axes += [paired] * bool(paired)
    for name, values in (item for axis in axes for item in axis.items()):
        if not values or not all(isinstance(v, str | int | float | None) for v in values):
            raise InputError(f"{where}.{name} must be a number, a word, or a list of them.")
    return [[dict(zip(a, v, strict=True)) for v in zip(*a.values(), strict=True)] for a in axes]


def _parse(text: str | bytes, name: str) -> Any:
    try:
        yaml = YAML(typ="safe", pure=True)
        if (root := yaml.compose(text)) is None:
            return None
        _check_extent(root)
        return yaml.constructor.construct_document(root)
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read {name} as YAML: {str(error)[:500]}") from None
    except RecursionError:
        raise InputError(
            f"Cannot read {name}: it is nested too deeply, over {MOST_DEPTH} levels."
        ) from None


def _check_extent(root: Node) -> None:
    """Count the values with each alias spelt out, since a few lines can stand for billions."""
    level, count = [root], 0
    for _ in range(MOST_DEPTH):
        parents = [node for node in level if not isinstance(node, ScalarNode)]
        if (count := count + sum(len(node.value) for node in parents)) > MOST_VALUES:
            raise ValueError(f"its aliases stand for over {MOST_VALUES} values, the limit.")
        level = [child for node in parents for child in _children(node)]
    if level:
        raise RecursionError


def _children(node: Node) -> Iterable[Node]:
    return itertools.chain(*node.value) if isinstance(node, MappingNode) else node.value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _typed(value: Any) -> Any:
    marked = [Typed(item) if isinstance(item, str) else item for item in _listed(value)]
    return marked if isinstance(value, list) else marked[0]


def _in_full(tree: dict[str, Any]) -> dict[str, Any]:
    """Spell out the short forms: a lone entry, a bare name, and a count of seeds."""
    tree = dict(tree)
    for section, key in {"scenes": "kind", "methods": "name", "figures": "y"}.items():
        if section in tree:
            tree[section] = [{key: e} if isinstance(e, str) else e for e in _listed(tree[section])]
    if not isinstance(seeds := tree.get("seeds", {}), dict):
        tree["seeds"] = {"count": seeds}
    return tree | {"metrics": _listed(tree.get("metrics", []))}


def _with(tree: Any, path: list[str], value: Any) -> Any:
    """`tree` with `value` at `path`. In a list, a number picks an entry and a name sets all."""
    if not path:
        return value
    key, *rest = path
    if isinstance(tree, dict):
        if isinstance(tree.get(key), str):  # a function, whose parameters have dotted names
            key, rest = ".".join(path), []
        return tree | {key: _with(tree.get(key, {}), rest, value)}
    if not isinstance(tree, list):
        raise InputError(f"What comes before {key!r} is a value, which has no keys.")
    if not key.isdecimal():
        return [_with(entry, path, value) for entry in tree]
    if int(key) >= len(tree):
        raise InputError(f"That list's entries are 0 to {len(tree) - 1}.")
    return [_with(e, rest, value) if i == int(key) else e for i, e in enumerate(tree)]
