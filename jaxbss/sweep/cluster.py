"""Where tasks run: in this process, on a local Dask cluster, or on one that already exists."""

import contextlib
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax

from jaxbss.errors import InputError
from jaxbss.signals import working_type
from jaxbss.sweep import running
from jaxbss.sweep.planning import Machine
from jaxbss.sweep.running import Task
from jaxbss.sweep.store import Row

MOST_WORKERS = 256
_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 20


class Pool(NamedTuple):
    """`map` gives each task's rows as they are ready, in any order."""

    machine: Machine
    map: Callable[[Iterable[Task]], Iterator[list[Row]]]


@contextlib.contextmanager
def pool(workers: int | None, scheduler: str | None) -> Iterator[Pool]:
    """The pool that the options ask for."""
    if workers is None and scheduler is None:
        try:
            yield Pool(Machine.here(), lambda tasks: map(running.execute, tasks))
        finally:
            running.forget()
        return
    try:
        import distributed
    except ModuleNotFoundError:
        raise InputError("Workers need the dask extra of jaxbss: pip install distributed") from None
    with contextlib.ExitStack() as stack:
        address = scheduler or stack.enter_context(local_cluster(workers or 1))
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot join a Dask scheduler at {scheduler}: {error}") from None
        stack.enter_context(client)
        machine = client.submit(Machine.here, pure=False).result()
        yield Pool(machine, lambda tasks: _distribute(client, iter(tasks)))


def local_cluster(workers: int) -> Any:
    """Workers that each have one GPU, if there are any. Every port is on loopback."""
    from distributed import Nanny, Scheduler, SpecCluster

    machine, places = Machine.here(), [dict[str, str]()] * workers
    if machine.platform == "gpu":
        if workers > machine.devices:
            raise InputError(
                f"--workers is {workers}, but each needs one of {machine.devices} GPUs."
            )
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        numbers = visible.split(",") if visible else map(str, range(machine.devices))
        places = [{"CUDA_VISIBLE_DEVICES": number} for number in numbers][:workers]
    closed = {"host": _LOOPBACK, "dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    # Dask's own limit would stop a worker whose fit needs more than an equal share.
    worker = closed | {"nthreads": 1, "memory_limit": 0, "silence_logs": logging.ERROR}
    return SpecCluster(
        scheduler={"cls": Scheduler, "options": closed | {"port": 0}},
        workers={i: {"cls": Nanny, "options": worker | {"env": e}} for i, e in enumerate(places)},
        silence_logs=logging.ERROR,
    )


def _execute(task: Task, double: bool) -> list[Row]:
    with running.ONE_AT_A_TIME, jax.enable_x64(double):
        return running.execute(task)


def _distribute(client: Any, tasks: Iterator[Task]) -> Iterator[list[Row]]:
    """Keep every worker busy with few tasks in memory. Dask reruns those of a worker that dies."""
    from distributed import KilledWorker, as_completed

    flying: dict[Any, Task] = {}
    done, double = as_completed(loop=client.loop), working_type().itemsize == 8

    def submit(more: Iterable[Task]) -> None:
        for task in more:
            # In a tuple, Dask would search every run for tasks of its own.
            future = client.submit(lambda task=task: _execute(task, double), pure=False)
            flying[future] = task
            done.add(future)

    def top_up() -> None:
        room = 2 * max(len(client.nthreads()), 1) - len(flying)
        submit(itertools.islice(tasks, max(room, 0)))

    top_up()
    for future in done:
        task = flying.pop(future)
        try:
            yield future.result()
        except KilledWorker:
            if len(task.runs) > 1:
                submit(task._replace(runs=[run]) for run in task.runs)
            else:
                reason = InputError("Every worker that ran it died, perhaps for lack of memory.")
                yield [task.runs[0].row(running.failure(reason))]
        top_up()
