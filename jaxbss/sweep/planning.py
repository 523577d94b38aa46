"""Find the runs that are missing, and cut them into tasks that share a compiled program."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import jax

from jaxbss import checks
from jaxbss.errors import InputError
from jaxbss.methods.base import Method, Shape
from jaxbss.methods.bayesian.recipes import DriftingMethod
from jaxbss.sweep.config import naming
from jaxbss.sweep.grid import BSS_EVAL, Grid, Point, method_of, scene_kind
from jaxbss.sweep.running import Run, Task, draw, shape_of
from jaxbss.sweep.store import Store

Item = TypeVar("Item")

# Values in a batch: what stays in a CPU's cache, and what keeps a GPU busy.
_ON_CPU, _ELSEWHERE = 2**18, 2**25
_MOST_LANES_ON_CPU, _MOST_LANES = 64, 1024
_TASK_VALUES, _TASK_RUNS = 2**20, 1024
# Programs that take turns on the same scenes. More would push each other out of the cache.
_PROGRAMS_AT_ONCE = 8


class Machine(NamedTuple):
    """The devices of a process that runs tasks."""

    platform: str
    kind: str
    devices: int

    @classmethod
    def here(cls) -> "Machine":
        """This process's."""
        devices = jax.local_devices()
        return cls(devices[0].platform, devices[0].device_kind, len(devices))


class Program(NamedTuple):
    """Methods that differ only in real-valued settings."""

    methods: list[Point]
    example: Any
    sources: int | str | None


@dataclasses.dataclass
class Plan:
    """What is left to do.

    Attributes:
        groups: By the shape of their cases, the scenes and the programs that have missing runs.
        doomed: Why some of those will fail.
    """

    grid: Grid
    store: Store
    missing: int = 0
    groups: dict[Shape | None, tuple[list[Point], list[Program]]] = dataclasses.field(
        default_factory=dict
    )
    doomed: list[str] = dataclasses.field(default_factory=list)

    @property
    def compilations(self) -> int:
        """How many pairs of a shape and a program of jaxbss there are."""
        pairs = [p for shape, (_, programs) in self.groups.items() for p in programs if shape]
        return sum(isinstance(program.example, Method) for program in pairs)

    def tasks(self, machine: Machine) -> Iterator[Task]:
        """Tasks on the same scenes follow one another, so that those are made once."""
        for shape, (scenes, programs) in self.groups.items():
            values = shape.samples * shape.channels if shape else _TASK_VALUES
            # Plain calls share a program between nearby lengths, which recordings often have.
            batched = shape is not None and (
                len(self.groups) == 1 or not scene_kind(scenes[0].name).is_recorded
            )
            for tile in _chunks(programs, _PROGRAMS_AT_ONCE):
                lanes = [self._lanes(program, values, machine) * batched for program in tile]
                size = max(min(_power_of_two(_TASK_VALUES / values), _TASK_RUNS), *lanes)
                size *= machine.devices
                for block in _chunks(self._unfinished(scenes, tile), size):
                    for program, width in zip(tile, lanes, strict=True):
                        runs = (
                            Run(scene, seed, method)
                            for scene, seed, finished in block
                            for method in program.methods
                            if method.digest not in finished
                        )
                        for part in _chunks(runs, size):
                            yield Task(part, width, self.grid.metrics, self.grid.plug_ins)

    def _unfinished(self, scenes: list[Point], programs: list[Program]) -> Iterator[Any]:
        wanted = {method.digest for program in programs for method in program.methods}
        for scene in scenes:
            for seed in self.grid.seeds:
                if not wanted <= (finished := self.store.finished(scene.digest, seed)):
                    yield scene, seed, finished

    def _lanes(self, program: Program, values: int, machine: Machine) -> int:
        """The runs in a device's batch, or 0 for plain calls.

        It does not depend on how many runs there are, so each goes through the same arithmetic.
        """
        traceable = (
            isinstance(program.example, Method)
            and not isinstance(program.example, DriftingMethod)
            and not isinstance(program.sources, str)
            and set(self.grid.metrics) <= {BSS_EVAL}
        )
        if not traceable:
            return 0
        if machine.platform != "cpu":
            return min(_power_of_two(_ELSEWHERE / values), _MOST_LANES)
        room = _ON_CPU / program.example.expansion
        lanes = min(_power_of_two(room / values), _MOST_LANES_ON_CPU)
        return lanes if lanes * machine.devices > 1 else 0


def plan(grid: Grid, store: Store) -> Plan:
    """Look at one case of each scene with missing runs, and refuse a method that suits none."""
    result, wanted = Plan(grid, store), {method.digest for method in grid.methods}
    scenes: dict[Shape | None, list[Point]] = collections.defaultdict(list)
    lacking: dict[Shape | None, set[str]] = collections.defaultdict(set)
    for scene in grid.scenes:
        done = store.counts(scene.digest, grid.seeds)
        absent = {digest: len(grid.seeds) - done.get(digest, 0) for digest in wanted}
        result.missing += sum(absent.values())
        if left := {digest for digest, count in absent.items() if count}:
            shape = _probe(scene, grid.seeds[0], result.doomed)
            scenes[shape].append(scene)
            lacking[shape] |= left

    refusals: dict[str, list[str]] = collections.defaultdict(list)
    for shape, members in scenes.items():
        programs: dict[Any, Program] = {}
        for point in (method for method in grid.methods if method.digest in lacking[shape]):
            method, sources = method_of(point.name, point.values), point.values["sources"]
            key = jax.tree.structure(method) if isinstance(method, Method) else point.digest
            if shape and (reason := _refusal(method, shape, sources)):
                refusals[point.digest].append(f"{point.where} on {members[0].where}: {reason}")
            programs.setdefault((key, sources), Program([], method, sources)).methods.append(point)
        result.groups[shape] = members, list(programs.values())
    for reasons in refusals.values():
        if len(reasons) == len(scenes) and sum(map(len, scenes.values())) == len(grid.scenes):
            raise InputError(reasons[0])
        result.doomed += reasons
    return result


def _probe(scene: Point, seed: int, doomed: list[str]) -> Shape | None:
    try:
        with naming(scene.where):
            return shape_of(draw(scene, seed))
    except InputError as error:
        if not scene_kind(scene.name).is_recorded:
            raise
        doomed.append(str(error))
        return None


def _refusal(method: Any, shape: Shape, sources: int | str | None) -> str | None:
    if not isinstance(method, Method):
        return None
    shape = shape._replace(sources=sources if isinstance(sources, int) else shape.sources)
    try:
        checks.check_layout(shape.samples, shape.channels)
        method.check_size(shape)
        checks.check_sources(method, shape.sources, shape.channels)
        method.resolve(shape)
    except InputError as error:
        return str(error)
    return None


def _power_of_two(most: float) -> int:
    return 1 << max(int(most).bit_length() - 1, 0)


def _chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    return iter(lambda: list(itertools.islice(remaining, size)), [])
