"""Measure time and memory."""

import resource
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np


class Timing(NamedTuple):
    """Seconds for the first call, the median of the later ones, and what the last returned."""

    first: float
    warm: float
    result: Any


def timed(call: Callable[[], Any], repeats: int = 5) -> Timing:
    """Run `call` once, and then `repeats` times more. With none, the first counts as warm."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        result = jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
    return Timing(times[0], float(np.median(times[1:] or times)), result)


def peak_bytes() -> int:
    """The most memory that this process has held on JAX's default device."""
    unit = 1 if sys.platform == "darwin" else 1024
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", host)
