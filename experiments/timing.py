"""Measure time and memory."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

# A child starts with its parent's peak memory, so a small process in between does the measuring.
_STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.run(sys.argv[2:], timeout=float(sys.argv[1])).returncode
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024))
sys.exit(code)
"""
# Without bytecode, every process would compile Python's modules anew, for seconds.
_UNLIKE_A_USER = ("JAX_COMPILATION_CACHE_DIR", "PYTHONDONTWRITEBYTECODE")


class Process(NamedTuple):
    """The seconds and peak GB of a whole process, and what it printed."""

    seconds: float
    peak: float
    output: str


class Timing(NamedTuple):
    """Seconds for the first call, the median of the later ones, and what the last returned."""

    first: float
    warm: float
    result: Any


def timed(call: Callable[[], Any], repeats: int = 5, patience: float = np.inf) -> Timing:
    """Run `call` once, and then `repeats` times more, or until those take `patience` seconds.

    With no repeats, the first counts as warm.
    """
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        result = jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
        if sum(times[1:]) > patience:
            break
    return Timing(times[0], float(np.median(times[1:] or times)), result)


def peak_bytes() -> int:
    """The most memory that this process has held on JAX's default device."""
    unit = 1 if sys.platform == "darwin" else 1024
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", host)


def whole_process(
    command: Sequence[object], cache: Path, limit: float = 1e6, check: bool = True
) -> Process:
    """Run `python COMMAND` with its compilation cache in `cache`, for at most `limit` seconds."""
    full = [sys.executable, "-c", _STOPWATCH, str(limit), sys.executable, *map(str, command)]
    environment = {k: v for k, v in os.environ.items() if k not in _UNLIKE_A_USER}
    environment["XDG_CACHE_HOME"] = str(cache)
    run = subprocess.run(full, env=environment, capture_output=True, text=True)
    if run.returncode and check:
        raise ChildProcessError(run.stderr.strip())
    *output, figures = run.stdout.splitlines()
    return Process(*map(float, figures.split()), "\n".join(output))
