"""The non-stationary model in numpyro. The samplers are tested against its density."""

from typing import Any

import jax.numpy as jnp
import numpyro
from jax import Array
from numpyro import distributions, handlers
from numpyro.contrib.control_flow import scan

from jaxbss.bayes.prior import OFF_VARIANCE, Parameters, Prior


def model(x: Any, prior: Prior, observed: bool = True) -> None:
    """Sources that switch among Gaussians, mixed by a matrix that drifts, in Gaussian noise.

    `x` is `(samples, channels)`. The sites are those of `Parameters` that are not known, `mixing`
    `(samples, channels, sources)`, `states` and `sources`, each `(samples, sources)`, and `x`. With
    `switching`, the sites `means` and `variances` leave out the off state.
    """
    samples, channels = jnp.shape(x)
    prior = prior.checked(channels)
    means, variances, transitions, noise, drift = sample_parameters(prior, channels)
    each = jnp.arange(prior.sources)

    def advance(before: tuple[Array, Array], first: Array) -> tuple[Any, Any]:
        deviation = jnp.sqrt(jnp.where(first, prior.first_variance, drift))
        odds = jnp.where(first, 1 / prior.size, transitions[each, before[1]])
        mixing = numpyro.sample("mixing", distributions.Normal(before[0], deviation).to_event(2))
        states = numpyro.sample("states", distributions.Categorical(odds).to_event(1))
        return (mixing, states), (mixing, states)

    start = jnp.zeros((channels, prior.sources)), jnp.zeros(prior.sources, int)
    _, (mixing, states) = scan(advance, start, jnp.arange(samples) == 0)
    density = distributions.Normal(means[each, states], jnp.sqrt(variances[each, states]))
    clean = (mixing * numpyro.sample("sources", density.to_event(2))[:, None]).sum(-1)
    numpyro.sample(
        "x", distributions.MultivariateNormal(clean, noise).to_event(1), obs=x if observed else None
    )


def sample_parameters(prior: Prior, channels: int) -> Parameters:
    """The part of `model` that does not change with time, for a checked `prior`."""
    each = prior.sources, prior.components
    rows = jnp.full((prior.sources, prior.size, prior.size), prior.concentration)
    densities = Parameters(
        distributions.Normal(0, prior.mean_variance**0.5).expand(each).to_event(2),
        distributions.InverseGamma(prior.variance_shape, prior.variance_scale)
        .expand(each)
        .to_event(2),
        distributions.Dirichlet(rows).to_event(2),
        distributions.InverseWishart(
            channels - 1 + prior.noise_freedom, prior.noise_scale * jnp.eye(channels)
        ),
        distributions.InverseGamma(prior.drift_shape, prior.drift_scale),
    )
    values = {}
    for name, density in densities._asdict().items():
        if (value := getattr(prior, name)) is None:
            value = numpyro.sample(name, density)
            if prior.switching and name in ("means", "variances"):
                value = jnp.insert(value, 0, OFF_VARIANCE * (name == "variances"), axis=1)
        values[name] = value
    return Parameters(**values)


def simulate(key: Array, prior: Prior, samples: int, channels: int) -> dict[str, Array]:
    """One draw of every site of `model`, by name."""
    sites = handlers.trace(handlers.seed(model, key)).get_trace(
        jnp.zeros((samples, channels)), prior, False
    )
    return {name: site["value"] for name, site in sites.items() if site["type"] == "sample"}
