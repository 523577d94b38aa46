"""What the Bayesian methods know of the mixing, and how surely."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbss.pytree import pytree
from jaxbss.settings import Setting

_PROBABILITY = Setting(float, "That an interval holds.", 0, 1)


@pytree
class Posterior:
    """Draws of the mixing path, in the order, signs and scales of `Separation.sources`.

    Attributes:
        mixing: `(draws, samples, channels, sources)`, in the input's units, chain after chain. The
            filter's are drawn from its mean and deviation at each sample, and are not paths.
        activity: `(samples, sources)`: the probability that each source is on, if they may switch.
        r_hat: The worst split R-hat of the columns' directions. Only the Gibbs sampler has one.
        log_evidence: The log density of the input, in its own units. Only the filter has one.
    """

    mixing: Array
    activity: Array | None
    r_hat: Array | None
    log_evidence: Array | None

    def interval(self, probability: float = 0.9) -> Array:
        """The ends of each entry's central credible interval, `(2, samples, channels, sources)`."""
        return central_interval(jnp, self.mixing, probability)


def central_interval(library: Any, draws: Any, probability: float) -> Any:
    """The ends of the interval of `(draws, ...)`, by NumPy or JAX."""
    probability = _PROBABILITY.check("probability", probability)
    return library.quantile(draws, library.array([1 - probability, 1 + probability]) / 2, axis=0)


def split_r_hat(draws: Array) -> Array:
    """Gelman et al., Bayesian Data Analysis, 2013, for each entry of `(chains, draws, ...)`."""
    half = draws.shape[1] // 2
    halves = jnp.concatenate([draws[:, :half], draws[:, half : 2 * half]])
    within = halves.var(1, ddof=1).mean(0) + 1e-20
    return jnp.sqrt((half - 1) / half + halves.mean(1).var(0, ddof=1) / within)
