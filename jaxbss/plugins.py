"""Users' own functions and networks, as settings of a method."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jaxbss.pytree import pytree, static


@pytree
class PlugIn:
    """Any callable, as a pytree whose leaves are just its arrays, so that `jit` and `grad` take it.

    An Equinox module, say, also has functions and numbers among its own leaves.
    """

    arrays: list[Array | None]
    others: tuple[Any, ...] = static()
    structure: Any = static()

    @classmethod
    def of(cls, function: Any) -> "PlugIn":
        """Wrap `function`, if it is not wrapped already."""
        if isinstance(function, cls):
            return function
        leaves, structure = jax.tree.flatten(function)
        kinds = [(leaf, isinstance(leaf, Array | np.ndarray)) for leaf in leaves]
        return cls(
            arrays=[leaf if is_array else None for leaf, is_array in kinds],
            others=tuple(None if is_array else leaf for leaf, is_array in kinds),
            structure=structure,
        )

    @property
    def function(self) -> Any:
        """The callable as it was given. In a gradient, its arrays are their gradients."""
        pairs = zip(self.arrays, self.others, strict=True)
        return self.structure.unflatten([a if other is None else other for a, other in pairs])

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)


@jax.tree_util.register_static
class Choice(str):
    """A name that is given for a setting which could be a `PlugIn`, and so is not static."""
