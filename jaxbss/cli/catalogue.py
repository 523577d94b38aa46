"""The `methods` command."""

import inspect

from jaxbss.checks import choose_method
from jaxbss.methods import METHODS


def overview() -> str:
    """A line for each method."""
    width = max(map(len, METHODS)) + 2
    return "\n".join(
        f"{name:{width}}{(method.__doc__ or '').splitlines()[0]}"
        for name, method in METHODS.items()
    )


def describe(name: str) -> str:
    """One method's description, and its settings with their defaults."""
    method = choose_method(name, None, 0)
    lines = [inspect.getdoc(method) or "", "", "Settings, for --set KEY=VALUE:"]
    for key, (setting, default) in method.settings().items():
        chosen = default is None and setting.kind is not object
        shown = "chosen for the input" if chosen else str(default).lower()
        lines += [f"  {key}: {setting.allowed} (default: {shown})", f"      {setting.summary}"]
    return "\n".join(lines)
