"""Run a task: in batches through `vmap` on all local devices, or by plain calls."""

import contextlib
import functools
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxbss import loading
from jaxbss.entrance import separate
from jaxbss.errors import InputError
from jaxbss.methods.base import Method, Shape
from jaxbss.separation import Status
from jaxbss.signals import as_columns, working_type
from jaxbss.sweep.grid import BSS_EVAL, Point, method_of, scene_of
from jaxbss.sweep.kinds import Case
from jaxbss.sweep.scoring import Found, scores
from jaxbss.sweep.store import FAILED, Outcome, Row

_MEMORY_SHARE = 0.6
_LONGEST_REASON = 1000
_RUNS = PartitionSpec("runs")


class Run(NamedTuple):
    """One method on one scene."""

    scene: Point
    seed: int
    method: Point

    def row(self, outcome: Outcome) -> Row:
        """Its entry in the store."""
        return Row(self.scene.digest, self.seed, self.method.digest, outcome)


class Task(NamedTuple):
    """Runs of one program, `lanes` at a time on each device, or if 0 by plain calls."""

    runs: list[Run]
    lanes: int
    metrics: tuple[str, ...]
    plug_ins: dict[str, str]


def draw(scene: Point, seed: int) -> Case:
    """The case, with its signals checked and in the working precision."""
    case = scene_of(scene).draw(seed)
    if not isinstance(case, Case):
        raise InputError(f"draw must return a jaxbss.sweep.Case, not {type(case).__name__}.")
    mixture = as_columns(case.mixture, "mixture").astype(working_type())
    references = as_columns(case.references, "array of references").astype(working_type())
    if len(references) != len(mixture) or not references.any(0).all():
        raise InputError("Each reference must be as long as the mixture, and not silent.")
    return case._replace(mixture=mixture, references=references)


def shape_of(case: Case) -> Shape:
    """What a compiled program depends on."""
    samples, channels = case.mixture.shape
    return Shape(samples, channels, case.references.shape[1], case.sample_rate)


def failure(error: BaseException) -> Outcome:
    """The outcome of a run that raised `error`."""
    reason = str(error) if isinstance(error, InputError) else loading.described(error)
    return {"status": FAILED, "reason": reason[:_LONGEST_REASON]}


# The last task's cases, which the next one most often needs too.
_recent: dict[tuple[str, int], Case] = {}
# A task uses all of a process's devices, and those cases.
ONE_AT_A_TIME = threading.Lock()


def forget() -> None:
    """Free the cases that are held for the next task."""
    _recent.clear()


def execute(task: Task) -> list[Row]:
    """A row for every run, whatever goes wrong in it."""
    for reference, fingerprint in task.plug_ins.items():
        if loading.fingerprint(reference) != fingerprint:
            raise InputError(f"{reference} differs from what the sweep started with. Run it again.")
    for key in _recent.keys() - {(run.scene.digest, run.seed) for run in task.runs}:
        del _recent[key]
    points = {run.method.digest: run.method for run in task.runs}
    methods = {digest: method_of(point.name, point.values) for digest, point in points.items()}
    rows, by_shape = [], dict[Any, list[_Job]]()
    for run in task.runs:
        try:
            if (key := (run.scene.digest, run.seed)) not in _recent:
                _recent[key] = draw(run.scene, run.seed)
        except Exception as error:
            rows.append(run.row(failure(error)))
            continue
        case = _recent[key]
        job = _Job(run, case, methods[run.method.digest])
        by_shape.setdefault((shape_of(case), case.mixing is None), []).append(job)
    for jobs in by_shape.values():
        outcomes: list[Outcome | None] = [None] * len(jobs)
        # A plain call then finds which runs are at fault, and why.
        with contextlib.suppress(Exception):
            outcomes = list(_in_batches(jobs, task)) if task.lanes else outcomes
        rows += [j.run.row(o or _alone(j, task)) for j, o in zip(jobs, outcomes, strict=True)]
    return rows


class _Job(NamedTuple):
    run: Run
    case: Case
    method: Any

    @property
    def sources(self) -> Any:
        return self.run.method.values["sources"] or self.case.references.shape[1]


def _outcome(found: dict[str, Any], seconds: float, status: int) -> Outcome:
    return found | {"seconds": float(f"{seconds:.4g}"), "status": Status(status).name.lower()}


def _plain(numbers: dict[str, Any]) -> dict[str, Any]:
    return {name: np.round(np.asarray(value, float), 6).tolist() for name, value in numbers.items()}


def _alone(job: _Job, task: Task) -> Outcome:
    case, seed = job.case, job.run.seed
    call = functools.partial(job.method, case, seed) if callable(job.method) else None
    call = call or functools.partial(
        separate,
        case.mixture,
        job.method,
        sample_rate=case.sample_rate,
        sources=job.sources,
        seed=seed,
    )
    try:
        with warnings.catch_warnings(action="ignore"):  # the status says it
            result, seconds = _warm(call)
        numbers = scores(Found.of(result), *_truth(case), BSS_EVAL in task.metrics)
        for reference in (name for name in task.metrics if name != BSS_EVAL):
            value = loading.load(reference)(result, case)
            numbers |= value if isinstance(value, dict) else {reference.rpartition(":")[2]: value}
        numbers = _plain({name: np.mean(value) for name, value in jax.device_get(numbers).items()})
        return _outcome(numbers, seconds, getattr(result, "status", Status.OK))
    except Exception as error:
        return failure(error)


def _warm(call: Callable[[], Any]) -> tuple[Any, float]:
    """The result, and its seconds. A call that spent much of them compiling is made again."""
    compiling: list[float] = []

    def listen(event: str, duration_secs: float, **_: Any) -> None:
        compiling.append(duration_secs * ("/compile/" in event))

    def timed() -> tuple[Any, float]:
        start = time.perf_counter()
        return jax.block_until_ready(call()), time.perf_counter() - start

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        result, seconds = timed()
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    return timed() if sum(compiling) > seconds / 20 else (result, seconds)


def _truth(case: Case) -> tuple[Any, ...]:
    mixing = None if case.mixing is None else np.asarray(case.mixing, working_type())
    return case.mixture, case.references, mixing


def _in_batches(jobs: list[_Job], task: Task) -> Iterator[Outcome | None]:
    members = [(job.method, job.run.seed, _truth(job.case)) for job in jobs]
    structure: Any
    leaves, structure = jax.tree.flatten(members[0])
    types = tuple((np.shape(leaf), jax.dtypes.result_type(leaf)) for leaf in leaves)
    static = jobs[0].case.sample_rate, jobs[0].sources, BSS_EVAL in task.metrics
    fit, score, size = _programs(structure, types, *static, task.lanes)
    for start in range(0, len(members), size):
        batch = [jax.tree.leaves(member) for member in members[start : start + size]]
        columns = zip(*batch + batch[:1] * (size - len(batch)), strict=True)
        stacked = [np.array(column, kind[1]) for column, kind in zip(columns, types, strict=True)]
        method, seeds, truth = jax.device_put(structure.unflatten(stacked), _sharding())
        began = time.perf_counter()
        found, statuses = jax.block_until_ready(fit(method, seeds, truth[0]))
        seconds, numbers = (time.perf_counter() - began) / size, _plain(score(found, *truth))
        for lane, status in enumerate(np.asarray(statuses)[: len(batch)]):
            own = {name: values[lane] for name, values in numbers.items()}
            yield _outcome(own, seconds, status) if status < Status.DIVERGED else None


def _sharding() -> NamedSharding:
    return NamedSharding(Mesh(jax.local_devices(), ("runs",)), _RUNS)


def _over_runs(function: Callable[..., Any]) -> Any:
    """Each device takes its share of a batch, and stops when its own runs have."""
    shared = jax.shard_map(
        jax.vmap(function), mesh=_sharding().mesh, in_specs=_RUNS, out_specs=_RUNS, check_vma=False
    )
    return jax.jit(shared if jax.local_device_count() > 1 else jax.vmap(function))


@functools.cache
def _scorer(bss_eval: bool) -> Any:
    return _over_runs(functools.partial(scores, bss_eval=bss_eval))


@functools.lru_cache(maxsize=16)
def _programs(
    structure: Any, types: Any, rate: float | None, sources: int, bss_eval: bool, lanes: int
) -> tuple[Any, Any, int]:
    """The compiled fit and the scorer of a batch that fits in memory, and its size."""

    def fit(method: Method, seed: Any, x: Any) -> tuple[Found, Any]:
        result = separate(x, method, sample_rate=rate, sources=sources, seed=seed)
        return Found.of(result), result.status

    size = lanes * jax.local_device_count()
    method, seeds, truth = structure.unflatten(
        jax.ShapeDtypeStruct((size, *shape), dtype, sharding=_sharding()) for shape, dtype in types
    )
    program = _over_runs(fit).lower(method, seeds, truth[0]).compile()
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", np.inf)
    if lanes > 1 and program.memory_analysis().temp_size_in_bytes > _MEMORY_SHARE * limit:
        return _programs(structure, types, rate, sources, bss_eval, lanes // 2)
    return program, _scorer(bss_eval), size
