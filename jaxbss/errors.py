"""What jaxbss raises and warns, and how its messages list things."""

import difflib
from collections.abc import Iterable

CALLER = 4  # stack levels from a check to the user's call, through `run` and `separate`


class InputError(ValueError):
    """The data, a file or a setting cannot be used. The message names the cause and the remedy."""


class SeparationWarning(UserWarning):
    """The result is usable, but is not what was asked for, or is not to be trusted."""


def listed(items: Iterable[object]) -> str:
    """Join as in a sentence: `a, b and c`."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest valid one."""
    valid = list(valid)
    nearest = difflib.get_close_matches(str(name).lower(), valid, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} The choices are {listed(valid)}.")
