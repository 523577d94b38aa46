"""The time of a sweep and of a filter step, and effective samples a second beside NUTS."""

import argparse
import functools
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, init_to_value

from experiments.nsica import scenes
from experiments.tables import heading, row
from experiments.timing import timed
from jaxbss import bayes
from jaxbss.bayes import chains, gibbs
from jaxbss.bayes.draw import Data
from jaxbss.bayes.sensing import Sensing, joint_states


def steps(name: str, samples: int) -> None:
    """A blind sweep with every move, and a step of 500 particles that learn their parameters."""
    scene, key = scenes.switching(name, 0, samples), jax.random.key(0)
    channels, sources = scene.mixing.shape[1:]
    prior = bayes.Prior(sources=sources).checked(channels)
    start, sweeps = prior.start(channels, noise=scenes.NOISE), max(200_000 // samples, 4)
    data = Data(jnp.asarray(scene.x.T), jnp.ones(samples), prior)
    draw = gibbs.start_at(jnp.asarray(scene.mixing.transpose(1, 2, 0)), start)
    sweep = timed(functools.partial(chains.run_chain, key, data, draw, 1, sweeps), 3).warm / sweeps
    tracker = bayes.ParticleFilter(prior=prior)
    state = tracker.init(key, start, scene.mixing[0])
    jax.block_until_ready(tracker.step(state, scene.x[:1000]))
    began = time.perf_counter()
    for block in scene.x.reshape(-1, 1000, channels):
        state = jax.block_until_ready(tracker.step(state, block))[0]
    step = (time.perf_counter() - began) / samples
    row(f"{channels} x {sources}", f"{samples:,}", f"{1e3 * sweep:.3g}", f"{1e3 * step:.3g}")


def collapsed_model(x: jax.Array, prior: bayes.Prior) -> None:
    """`bayes.model` at known parameters, with the states and sources summed out, as NUTS needs."""
    shape, table = (*x.shape, prior.sources), joint_states(prior.sources, prior.size)
    mixing = numpyro.sample(
        "mixing", distributions.ImproperUniform(distributions.constraints.real, (), shape)
    )
    each = np.arange(prior.sources)
    moments = (values[each, table][..., None] for values in (prior.means, prior.variances))
    logs = (
        Sensing.of(mixing.transpose(1, 2, 0), *moments, prior.noise[..., None]).log_density(x.T).T
    )
    moves, peaks = prior.transitions[each, table[:, None], table].prod(-1), logs.max(1)

    def forward(expected: jax.Array, likelihood: jax.Array) -> tuple[jax.Array, jax.Array]:
        belief = expected * likelihood
        return (belief[:, None] * moves).sum(0) / belief.sum(), belief.sum()

    totals = jax.lax.scan(
        forward, jnp.full(len(table), 1 / len(table)), jnp.exp(logs - peaks[:, None])
    )[1]
    roughness = (mixing[0] ** 2).sum() / prior.first_variance + (
        jnp.diff(mixing, axis=0) ** 2
    ).sum() / prior.drift
    numpyro.factor("density", (jnp.log(totals) + peaks).sum() - roughness / 2)


def against_nuts(draws: int) -> None:
    """Scene S at its true parameters, from the true path. Compiling and warm-up are not timed."""
    scene, found = scenes.switching("S", 0), {}
    arguments, start = (
        (jnp.asarray(scene.x), scene.prior.checked(2)),
        {"mixing": jnp.asarray(scene.mixing)},
    )
    nuts = NUTS(collapsed_model, init_strategy=init_to_value(values=start))
    heading("Sampler", "Draws", "Seconds", "Worst effective samples", "A second")
    for name, kernel, count, first in [
        ("Gibbs", bayes.Gibbs(), 20 * draws, start),
        ("NUTS", nuts, draws, None),
    ]:
        mcmc = MCMC(kernel, num_warmup=count // 2, num_samples=count, progress_bar=False)
        mcmc.warmup(jax.random.key(0), *arguments, init_params=first)
        advance = functools.partial(kernel.sample, model_args=arguments, model_kwargs={})
        sample = jax.jit(
            lambda s, f=advance, n=count: jax.lax.scan(
                lambda s, _: (s := f(s), s.z["mixing"]), s, length=n
            )[1]
        )
        run = timed(functools.partial(sample.lower(mcmc.last_state).compile(), mcmc.last_state), 0)
        found[name] = np.asarray(run.result, float)
        worst = effective_sample_size(found[name][None, :, ::10]).min()
        row(name, count, f"{run.warm:.1f}", f"{worst:.0f}", f"{worst / run.warm:.3g}")
    means, deviations = ([f(found[name], 0) for name in found] for f in (np.mean, np.std))
    print(
        f"\nThe means differ by {np.mean(abs(means[0] - means[1]) / deviations[0]):.2f} deviations,"
    )
    print(f"and NUTS's deviations are {np.mean(deviations[1] / deviations[0]):.2f} of Gibbs's.")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["steps", "nuts"])
    parser.add_argument("--cases", nargs="+", default=["S:1000", "S:10000", "S:100000", "4x4:1000"])
    parser.add_argument("--draws", type=int, default=300, help="of NUTS")
    options = parser.parse_args(arguments)
    if options.table == "nuts":
        return against_nuts(options.draws)
    heading("Channels x sources", "Samples", "Sweep ms", "Filter step ms")
    for name, samples in (case.split(":") for case in options.cases):
        steps(name, int(samples))


if __name__ == "__main__":
    main()
