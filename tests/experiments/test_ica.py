"""Quality beside the peers, and that the benchmarks run. Nothing here asserts a time."""

import numpy as np
import pytest

import jaxbss
from tests.sources import LENGTH, amari, drawn, mixed
from tests.support import CONFIGS

for name in ("picard", "mne", "sklearn"):
    pytest.importorskip(name)
from experiments.ica import peers, scenes, speed  # noqa: E402

X = mixed(drawn("laplace", "uniform", "gamma")).astype(float)


def apart(result, unmixing):
    return amari(unmixing, np.asarray(result.separator.mixing))


def test_each_method_finds_what_its_peer_finds():
    assert apart(jaxbss.separate(X, "fastica"), peers.fastica(X, 0, 1e-8)) < 1e-3
    assert apart(jaxbss.separate(X, "picard"), peers.picard(X, 0, 1e-7, True, True)) < 1e-4
    assert apart(jaxbss.separate(X, "infomax"), peers.picard(X, 0, 1e-7, False, True)) < 2e-3
    assert apart(jaxbss.separate(X, "infomax"), peers.infomax(X, 0, True)) < 0.01


def test_picard_reaches_the_peers_minimum_among_the_many_of_real_eeg(data):
    x = scenes.named("eeg", 0, data).x
    white, start = (x - x.mean(0)) @ peers.whitener(x), np.eye(32)
    theirs = peers.picard_from(white, start, orthogonal=True, extended=True)
    assert apart(jaxbss.separate(white, "picard", initial=start), theirs) < 1e-3


def test_mutual_information_halves_fasticas_distance(tmp_path):
    overrides = [
        "scenes.densities=gamma lopsided student",
        f"scenes.samples={LENGTH}",
        "methods.0.name=mutual-information",
        "seeds=10",
        "figures=[]",
    ]
    sweep = jaxbss.sweep.Sweep(CONFIGS / "densities.yaml", overrides, ["experiments"])
    ours, theirs = sweep.run(tmp_path).summary["amari"]
    assert ours < theirs / 2


@pytest.mark.parametrize("table", ["peers", "vmap"])
def test_benchmarks_run(table, capsys):
    speed.main(
        [table, "--sizes", f"3x{LENGTH}", "--seeds", "0", "--contests", "fastica", "--batch", "2"]
    )
    *_, ours, theirs = capsys.readouterr().out.splitlines()[3].strip("| ").split(" | ")
    assert float(ours) == pytest.approx(float(theirs), abs=2e-3)
