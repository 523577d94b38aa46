"""Train a source model, and score it beside the fixed ones on held-out talkers and a new room."""

import argparse
import functools
import tomllib
from pathlib import Path

import jax
import numpy as np

from experiments import suite
from experiments.learned import material, training
from experiments.tables import heading, row


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, help="holds the checkpoint")
    parser.add_argument("--config", type=Path, default=Path(__file__).with_name("config.toml"))
    parser.add_argument("--data", type=Path, help="real speech and rooms; generated if left out")
    parser.add_argument("--stop", type=int, help="pause after this step")
    options = parser.parse_args(arguments)
    config = training.Config(**tomllib.loads(options.config.read_text("utf-8")))
    seen, unseen = material.split(options.data, config.test_room)
    stop = min(options.stop or config.steps, config.steps)
    weights = training.train(config, seen, options.output / "checkpoint.npz", stop)
    if stop < config.steps:
        return

    random = np.random.default_rng([config.seed, 0])
    scenes = [unseen.draw(random, config.test_seconds) for _ in range(config.test_scenes)]
    before = np.mean([suite.score(scene, scene.mixture[:, [0, 0]]) for scene in scenes])
    heading("Source model", "Parameters", "SI-SDR gain, dB")
    models = {"laplace": "laplace", "gauss": "gauss", "learned": training.learned(weights)}
    for name, model in models.items():
        score = jax.jit(functools.partial(training.si_sdr, config, model))
        after = np.mean([score(scene.mixture, scene.references) for scene in scenes])
        size = sum(leaf.size for leaf in jax.tree.leaves(weights)) if name == "learned" else 0
        row(name, size, f"{after - before:.1f}")


if __name__ == "__main__":
    main()
