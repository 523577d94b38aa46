"""The numbers in a row of results."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss import metrics
from jaxbss.separation import Separation
from jaxbss.signals import as_columns

COLUMNS = ("si_sdr", "si_sdr_gain", "si_sdr_worst", "amari", "sdr", "sir", "sar", "found")


class Found(NamedTuple):
    """What scores need of a separation. Users' own metrics also get its `details`."""

    sources: Array
    unmixing: Array | None = None
    iterations: Array | int | None = None
    details: Any = None

    @classmethod
    def of(cls, result: Any) -> Self:
        """Those parts of a `Separation`, or of what a user's own method gave."""
        if not isinstance(result, Separation):
            given = result if isinstance(result, cls) else cls(result)
            return given._replace(
                sources=as_columns(given.sources, "method's result"), details=None
            )
        matrix = getattr(result.separator, "unmixing", None)
        is_matrix = matrix is not None and matrix.ndim == 2
        return cls(result.sources, matrix if is_matrix else None, result.iterations)


@jax.jit(static_argnames="bss_eval")
def scores(
    found: Found, mixture: Array, references: Array, mixing: Array | None, bss_eval: bool
) -> dict[str, Array]:
    """Means over the references. The first channel stands in for a source that was not found."""
    count, unprocessed = references.shape[1], mixture[:, :1]
    spare = max(count - found.sources.shape[1], 0)
    estimates = jnp.hstack([found.sources, unprocessed.repeat(spare, 1)])
    after = metrics.si_sdr(references, estimates)
    numbers = {
        "si_sdr": after.mean(),
        "si_sdr_gain": (after - metrics.si_sdr(references, unprocessed.repeat(count, 1))).mean(),
        "si_sdr_worst": after.min(),
        "found": jnp.array(found.sources.shape[1]),
    }
    if found.iterations is not None:
        numbers["iterations"] = jnp.asarray(found.iterations)
    if mixing is not None and found.unmixing is not None and len(found.unmixing) == count:
        numbers["amari"] = metrics.amari(found.unmixing, mixing)
    if bss_eval:
        paired = estimates[:, metrics.match(references, estimates)]
        ratios = metrics.bss_eval(references, paired, min(512, len(mixture) // count), paired=True)
        numbers |= {name: getattr(ratios, name).mean() for name in ("sdr", "sir", "sar")}
    return numbers
