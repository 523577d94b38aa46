"""Training a source model through AuxIVA."""

import tomllib
from pathlib import Path

import jax
import numpy as np
import pytest

from experiments.learned import material, network, training

CONFIG = training.Config(
    **tomllib.loads(Path(training.__file__).with_name("config.toml").read_text("utf-8"))
)


def test_the_network_is_small():
    weights = network.start(jax.random.key(0), CONFIG.bands, CONFIG.width)
    assert sum(leaf.size for leaf in weights.values()) < 50_000


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path):
    config = CONFIG._replace(window=256, iterations=2, bands=8, width=4, seconds=0.25, steps=30)
    seen = material.split(None, config.test_room)[0]
    training.train(config, seen, tmp_path / "broken.npz", 2)
    resumed, whole = (
        training.train(config, seen, tmp_path / f, 4) for f in ("broken.npz", "a.npz")
    )
    assert np.abs(whole["last"]).max() > 0
    jax.tree.map(np.testing.assert_array_equal, resumed, whole)
    with pytest.raises(SystemExit, match="another config"):
        training.train(config._replace(seed=1), seen, tmp_path / "a.npz", 4)
