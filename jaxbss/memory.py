"""The one limit on the memory of a fit, and making room for it."""

import ctypes
import gc
import platform

from jaxbss.errors import InputError

MOST_BYTES = 16e9
_LARGE = 2e8


def check_memory(needed: float, remedy: str) -> None:
    """Refuse a fit whose estimated peak, in bytes, is over the limit."""
    if needed > MOST_BYTES:
        raise InputError(
            f"This fit would take about {needed / 1e9:.0f} GB, over the limit of "
            f"{MOST_BYTES / 1e9:.0f}. {remedy}"
        )


def make_room(needed: float) -> None:
    """Before a large fit, give back the 0.5 GB that compiling has freed and glibc would keep."""
    if needed < _LARGE:
        return
    gc.collect()
    if platform.system() == "Linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
