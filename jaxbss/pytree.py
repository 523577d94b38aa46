"""Frozen dataclasses that JAX can trace."""

import dataclasses
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp

Class = TypeVar("Class", bound=type)
Tree = TypeVar("Tree")


def static() -> Any:
    """Declare a field that is part of the tree's structure, so that changing it recompiles."""
    return dataclasses.field(metadata={"static": True})


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(static,))
def pytree(cls: Class) -> Class:
    """Make `cls` a frozen dataclass whose fields are leaves, except those declared `static`."""
    jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, kw_only=True)(cls))
    return cls


def is_traced(tree: Any) -> bool:
    """Whether any value in `tree` is hidden by `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def either(condition: jax.Array, new: Tree, old: Tree) -> Tree:
    """`jnp.where` for each leaf of two trees."""
    return jax.tree.map(lambda first, second: jnp.where(condition, first, second), new, old)
