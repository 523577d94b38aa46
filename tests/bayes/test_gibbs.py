"""The Gibbs sampler against the numpyro model, which is the source of truth."""

import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC
from numpyro.infer.util import log_density

import jaxbss
from experiments.nsica import scenes
from jaxbss import bayes
from jaxbss.bayes import conditionals, gibbs, moves
from jaxbss.bayes.draw import Data
from jaxbss.bayes.kernel import from_sites, to_sites

# Tight enough that every moment below exists.
PRIOR = bayes.Prior(
    drift_shape=6.0,
    drift_scale=0.5,
    noise_freedom=12.0,
    noise_scale=5.0,
    variance_shape=6.0,
    variance_scale=5.0,
    mean_variance=0.5,
    concentration=2.0,
)
DRAWS = 20_000


@functools.cache
def simulator(samples):
    return jax.jit(functools.partial(bayes.simulate, prior=PRIOR, samples=samples, channels=2))


def split(sites):
    data = Data(sites["x"].T, jnp.ones(len(sites["x"])), PRIOR)
    return data, from_sites(sites, data)


def density(sites):
    return log_density(bayes.model, (sites["x"], PRIOR), {}, sites)[0]


def repeated(step, sites):
    """Many independent draws of one step."""
    data, draw = split(sites)
    one = lambda key: to_sites(step(key, data, draw), PRIOR)  # noqa: E731
    return jax.jit(jax.vmap(one))(jax.random.split(jax.random.key(1), DRAWS))


@pytest.mark.parametrize(
    ("site", "step"),
    [
        ("mixing", conditionals.draw_mixing),
        ("sources", lambda *a: conditionals.draw_sources(*a)[0]),
    ],
)
def test_a_gaussian_conditional_is_the_models(site, step):
    sites = simulator(4)(jax.random.key(0))

    def energy(flat):
        return -density(sites | {site: flat.reshape(sites[site].shape)})

    zero = jnp.zeros(sites[site].size)
    precision, slope = jax.jit(lambda at: (jax.hessian(energy)(at), jax.grad(energy)(at)))(zero)
    draws = np.asarray(repeated(step, sites)[site]).reshape(DRAWS, -1)
    white = (draws + np.linalg.solve(precision, slope)) @ np.linalg.cholesky(precision)
    np.testing.assert_allclose(white.mean(0), 0, atol=4 / DRAWS**0.5)
    np.testing.assert_allclose(np.cov(white.T), np.eye(len(zero)), atol=5 / DRAWS**0.5)


@pytest.mark.parametrize("most_joint", [4, 1], ids=["together", "one source at a time"])
def test_the_states_have_the_models_odds_with_the_sources_integrated_out(most_joint):
    sites = simulator(3)(jax.random.key(2))
    paths = np.array(list(itertools.product(range(2), repeat=6))).reshape(-1, 3, 2)

    def integrated(states):
        """Laplace's method, which is exact for a Gaussian."""
        inner = lambda flat: density(sites | {"states": states, "sources": flat.reshape(3, 2)})  # noqa: E731
        precision, (value, slope) = (
            -jax.hessian(inner)(jnp.zeros(6)),
            jax.value_and_grad(inner)(jnp.zeros(6)),
        )
        return (
            value
            + (slope @ jnp.linalg.solve(precision, slope) - jnp.linalg.slogdet(precision)[1]) / 2
        )

    def step(key, data, draw):
        redraw = lambda d, k: conditionals.draw_states(k, data, d, most_joint)  # noqa: E731
        return jax.lax.scan(redraw, draw, jax.random.split(key, 8))[0]

    expected = jax.nn.softmax(jax.jit(jax.vmap(integrated))(paths))
    codes = np.asarray(repeated(step, sites)["states"]).reshape(DRAWS, 6) @ 2 ** np.arange(6)[::-1]
    errors = np.bincount(codes, minlength=64) / DRAWS - expected
    assert (np.abs(errors) < 4 * np.sqrt(expected / DRAWS) + 1e-4).all()


def moments(sites):
    mixing, noise, sources = sites["mixing"], sites["noise"], sites["sources"]
    return jnp.stack(
        [
            jnp.log(sites["drift"]),
            jnp.log(noise[0, 0]),
            jnp.log(noise[1, 1]),
            noise[0, 1] ** 2 / (noise[0, 0] * noise[1, 1]),
            jnp.log(sites["variances"]).mean(),
            (sites["means"] ** 2).mean(),
            sites["transitions"][0, 0, 0],
            sites["transitions"][1, 0, 1] ** 2,
            (sites["states"][1:] == sites["states"][:-1]).mean(),
            (mixing[0] ** 2).mean(),
            (mixing[-1] ** 2).mean(),
            (jnp.diff(mixing, axis=0) ** 2).mean(),
            jnp.abs((mixing[..., 0] * mixing[..., 1]).sum(1)).mean(),
            jnp.abs(sources).mean(),
            jnp.abs(sources[:, 0] * sources[:, 1]).mean(),
        ]
    )


@functools.cache
def prior_moments():
    return np.asarray(
        jax.vmap(lambda key: moments(simulator(8)(key)))(
            jax.random.split(jax.random.key(0), 50_000)
        )
    )


def geweke():
    """The worst z-score between moments under the prior, and under sweeps of data that is redrawn.

    Geweke, "Getting it right: joint distribution tests of posterior simulators", JASA, 2004.
    """

    def alternate(draw, key):
        data_key, sweep_key = jax.random.split(key)
        noise = jnp.linalg.cholesky(draw.parameters.noise) @ jax.random.normal(data_key, (2, 8))
        data = Data((draw.mixing * draw.sources).sum(1) + noise, jnp.ones(8), PRIOR)
        draw = gibbs.sweep(sweep_key, data, draw, widths=(4,))[0]
        return draw, moments(to_sites(draw, PRIOR))

    start, keys = (
        split(simulator(8)(jax.random.key(1)))[1],
        jax.random.split(jax.random.key(2), DRAWS),
    )
    chain, prior = np.asarray(jax.lax.scan(alternate, start, keys)[1], float), prior_moments()
    errors = np.sqrt(chain.var(0) / effective_sample_size(chain[None]) + prior.var(0) / len(prior))
    return np.abs((chain.mean(0) - prior.mean(0)) / errors).max()


def test_sweeps_leave_the_joint_density_as_it_is():
    assert geweke() < 4


def test_a_scale_move_without_its_jacobian_is_caught(monkeypatch):
    monkeypatch.setattr(moves, "_log_jacobian", lambda logs, channels: 0 * logs)
    assert geweke() > 6


def test_intervals_cover_paths_from_the_prior():
    prior = dataclasses.replace(scenes.PRIORS["S"], drift=1e-3).checked(2)

    def covered(key):
        sites = bayes.simulate(key, prior, 100, 2)
        data = Data(sites["x"].T, jnp.ones(100), prior)
        sweep = lambda draw, key: (draw := gibbs.sweep(key, data, draw)[0], draw.mixing)  # noqa: E731
        start, keys = from_sites(sites, data), jax.random.split(jax.random.fold_in(key, 1), 500)
        below = (jax.lax.scan(sweep, start, keys)[1][100:] < start.mixing).mean(0)
        return (jnp.abs(below - 0.5) < 0.45).mean()

    assert 0.85 < jax.lax.map(covered, jax.random.split(jax.random.key(0), 40)).mean() < 0.95


@pytest.mark.parametrize("chain_method", ["sequential", "vectorized"])
def test_numpyro_runs_it_and_arviz_reads_it(chain_method):
    arviz = pytest.importorskip("arviz")
    scene = scenes.switching("B", 0, 300)
    prior = dataclasses.replace(scene.prior, noise=None, drift=None)
    mcmc = MCMC(
        bayes.Gibbs(),
        num_warmup=100,
        num_samples=200,
        num_chains=2,
        chain_method=chain_method,
        progress_bar=False,
    )
    start = None if chain_method == "sequential" else {"mixing": np.stack([scene.mixing] * 2)}
    mcmc.run(jax.random.key(0), scene.x, prior, init_params=start)
    draws = mcmc.get_samples(group_by_chain=True)
    assert set(draws) == {"mixing", "sources", "states", "noise", "drift"}
    assert min(scenes.pairing(scene, sources.mean(0))[0] for sources in draws["sources"]) > 22
    assert float(arviz.rhat(arviz.from_numpyro(mcmc), var_names=["drift"])["drift"]) < 1.1


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ({"variances": [1, -1]}, "variances must be positive"),
        ({"means": [1, 2, 3]}, r"fit the shape \(2, 2\)"),
        ({"transitions": np.ones((2, 2))}, "rows of probabilities"),
        ({"noise": [[1, 2], [2, 1]]}, "positive definite"),
        ({"drift_scale": -1.0}, "drift_scale must be"),
    ],
)
def test_a_bad_prior_is_named(known, message):
    with pytest.raises(jaxbss.InputError, match=message):
        bayes.Prior(**known).checked(2)
