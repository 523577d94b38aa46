"""Any optax optimiser as a solver."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from jaxbss.settings import Alternative

OPTIMISER = Alternative(
    "an optax optimiser, such as optax.adam(1e-2)",
    lambda value: value if hasattr(value, "init") and hasattr(value, "update") else None,
)


def optimiser_step(
    optimiser: Any, cost: Callable[[Array], Array], parameters: Array, state: Any
) -> tuple[Array, Any, Array]:
    """The next real `parameters` and `state`, and the cost before the step. Line searches work."""
    import optax  # slow to import, and most fits have no need

    value, gradient = jax.value_and_grad(cost)(parameters)
    updates, state = optax.with_extra_args_support(optimiser).update(
        gradient, state, parameters, value=value, grad=gradient, value_fn=cost
    )
    return parameters + updates, state, value
