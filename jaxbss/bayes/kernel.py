"""The Gibbs sampler as a numpyro kernel."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.infer.mcmc import MCMCKernel
from numpyro.util import is_prng_key

from jaxbss.bayes import generative, gibbs, starting
from jaxbss.bayes.draw import Data, Draw
from jaxbss.bayes.particles import ParticleFilter
from jaxbss.bayes.prior import Parameters, Prior
from jaxbss.errors import InputError
from jaxbss.signals import as_columns


class GibbsState(NamedTuple):
    """`z` has the sites of `model`. The other names are numpyro's too."""

    z: dict[str, Array]
    log_likelihood: Array
    rng_key: Array


class Gibbs(MCMCKernel):
    """Samples the posterior of `jaxbss.bayes.model`, whose arguments `MCMC.run` takes.

        mcmc = numpyro.infer.MCMC(Gibbs(), num_warmup=500, num_samples=500)
        mcmc.run(jax.random.key(0), x, Prior(sources=2))

    Each chain starts from its own passes of the particle filter, or from `init_params`, which must
    have `mixing`. Chains may differ in the order and signs of their sources.

    Args:
        widths: Those of the scale move's blocks, in samples. Left out, they follow the length.
    """

    model = staticmethod(generative.model)  # where ArviZ looks for it

    def __init__(self, *, widths: tuple[int, ...] | None = None) -> None:
        self.widths = widths

    @property
    def sample_field(self) -> str:
        return "z"

    @property
    def default_fields(self) -> tuple[str, ...]:
        return "z", "log_likelihood"

    def init(
        self, rng_key: Array, num_warmup: int, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> GibbsState:
        data = _data(*model_args, **model_kwargs)

        def one(key: Array, sites: Any) -> GibbsState:
            key, choice_key, start_key = jax.random.split(key, 3)
            if sites is None:
                tracker = ParticleFilter(prior=data.prior, lag=0)
                start = starting.choose(tracker, choice_key, data)
                path = starting.there_and_back(tracker, start_key, data, start, len(data.kept))
                draw = gibbs.start_at(path.estimates.mixing, start)
            else:
                draw = from_sites(sites, data)
            return GibbsState(to_sites(draw, data.prior), jnp.zeros(()), key)

        if is_prng_key(rng_key):
            return one(rng_key, init_params)
        states = [
            one(key, jax.tree.map(lambda site, i=i: site[i], init_params))
            for i, key in enumerate(rng_key)
        ]
        return jax.tree.map(lambda *values: jnp.stack(values), *states)

    def sample(self, state: GibbsState, model_args: Any, model_kwargs: Any) -> GibbsState:
        data = _data(*model_args, **model_kwargs)

        def one(state: GibbsState) -> GibbsState:
            key, sweep_key = jax.random.split(state.rng_key)
            draw, findings = gibbs.sweep(sweep_key, data, from_sites(state.z, data), self.widths)
            return GibbsState(to_sites(draw, data.prior), findings.log_likelihood, key)

        return one(state) if is_prng_key(state.rng_key) else jax.vmap(one)(state)


def to_sites(draw: Draw, prior: Prior) -> dict[str, Array]:
    """The sites of `model` that are not observed."""
    sites = {
        name: value
        for name, value in draw.parameters._asdict().items()
        if getattr(prior, name) is None
    }
    for name in sites.keys() & {"means", "variances"}:
        sites[name] = sites[name][:, int(prior.switching) :]
    return sites | {
        "mixing": draw.mixing.transpose(2, 0, 1),
        "sources": draw.sources.T,
        "states": draw.states.T,
    }


def from_sites(sites: dict[str, Array], data: Data) -> Draw:
    """The inverse of `to_sites`. Any site but `mixing` may be missing."""
    prior, given = data.prior, {name: jnp.asarray(value) for name, value in sites.items()}
    for name in given.keys() & {"means", "variances"}:
        given[name] = jnp.pad(given[name], ((0, 0), (int(prior.switching), 0)))
    parameters = prior.start(len(data.x))._replace(
        **{name: given[name] for name in given.keys() & Parameters._fields}
    )
    draw = gibbs.start_at(given["mixing"].transpose(1, 2, 0), prior.holding(parameters))
    sources, states = given.get("sources", draw.sources.T), given.get("states", draw.states.T)
    return draw._replace(sources=sources.T, states=states.T)


def _data(x: Any = None, prior: Any = None) -> Data:
    if not isinstance(prior, Prior):
        raise InputError("Write mcmc.run(key, x, jaxbss.bayes.Prior(sources=...)).")
    columns = jnp.asarray(as_columns(x), float)
    return Data(columns.T, jnp.ones(len(columns)), prior.checked(columns.shape[1]))
