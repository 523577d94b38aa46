"""Read `--set KEY=VALUE`."""

import contextlib
from collections.abc import Sequence
from typing import Any

from jaxbss import loading
from jaxbss.errors import InputError


def parse_settings(assignments: Sequence[str]) -> dict[str, Any]:
    """The value of each key."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or name in settings:
            raise InputError(f"--set takes KEY=VALUE, each key once, not {assignment!r}.")
        settings[name] = parse_value(text)
    return loading.with_keywords(settings)


def parse_value(text: str) -> Any:
    """A number, a flag, a plug-in, or else the text itself."""
    if loading.is_reference(text):
        return loading.load(text)
    with contextlib.suppress(ValueError):
        number = float(text)
        return int(number) if number.is_integer() else number
    return {"true": True, "false": False}.get(text.lower(), text)
