"""Raise the SI-SDR of AuxIVA by gradient steps on its source model, resuming where it stopped."""

import functools
import json
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array

import jaxbss
from experiments.learned import network
from experiments.learned.material import Material
from jaxbss.files import staged


class Config(NamedTuple):
    """The keys of `config.toml`."""

    seed: int
    window: int
    iterations: int
    bands: int
    width: int
    steps: int
    batch: int
    seconds: float
    learning_rate: float
    checkpoint_every: int
    test_room: str
    test_scenes: int
    test_seconds: float


def learned(weights: network.Weights) -> Any:
    """The network as a setting for `auxiva`."""
    return jax.tree_util.Partial(network.variances, weights)


def si_sdr(config: Config, model: Any, mixture: Array, references: Array) -> Array:
    """The mean score of AuxIVA with that source model."""
    method = jaxbss.AuxIVA(
        model=model, window=config.window, iterations=config.iterations, tolerance=0
    )
    estimates = jaxbss.separate(mixture, method, sources=2).sources
    return jaxbss.metrics.si_sdr(references, estimates).mean()


def train(config: Config, material: Material, checkpoint: Path, stop: int) -> network.Weights:
    """The weights after `stop` steps. A step's scenes follow from its number alone."""
    rate = optax.warmup_cosine_decay_schedule(
        0, config.learning_rate, config.steps // 30, config.steps
    )
    optimiser = optax.apply_if_finite(
        optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate)), 10
    )

    @jax.jit
    def step(weights: Any, state: Any, batch: tuple[Array, Array]) -> tuple[Any, Any, Array]:
        each = jax.value_and_grad(lambda w, scene: -si_sdr(config, learned(w), *scene))
        # A CPU is quickest with one scene in its cache.
        at_once = None if jax.default_backend() == "cpu" else config.batch
        losses, gradients = jax.lax.map(functools.partial(each, weights), batch, batch_size=at_once)
        # A scene on the edge between two solutions has a huge gradient, so each is clipped.
        total, _ = optax.per_example_global_norm_clip(gradients, 10.0)
        updates, state = optimiser.update(total, state, weights)
        return optax.apply_updates(weights, updates), state, -losses.mean()

    weights = network.start(jax.random.key(config.seed), config.bands, config.width)
    done, weights, state = _restore(checkpoint, config, (0, weights, optimiser.init(weights)))
    began, scores = time.perf_counter(), []
    for number in range(int(done) + 1, stop + 1):
        random = np.random.default_rng([config.seed, number])
        drawn = [material.draw(random, config.seconds) for _ in range(config.batch)]
        batch = np.float32([s.mixture for s in drawn]), np.float32([s.references for s in drawn])
        weights, state, score = step(weights, state, batch)
        scores.append(score)
        if number % config.checkpoint_every == 0 or number == stop:
            with staged([checkpoint]) as (draft,):
                leaves = jax.tree.leaves((number, weights, state))
                np.savez(draft, *leaves, config=json.dumps(config._asdict()))
            seconds = time.perf_counter() - began
            print(f"step {number}: {np.mean(scores):.2f} dB, {seconds:.0f} s", flush=True)
            scores = []
    return weights


def _restore(checkpoint: Path, config: Config, fresh: Any) -> Any:
    if not checkpoint.exists():
        return fresh
    leaves, structure = jax.tree.flatten(fresh)
    with np.load(checkpoint) as saved:
        if json.loads(str(saved["config"])) != config._asdict():
            raise SystemExit(f"{checkpoint} was trained with another config. Choose a new folder.")
        return structure.unflatten([saved[f"arr_{index}"] for index in range(len(leaves))])
