"""Users' own costs, scores and source models in the package's methods."""

from pathlib import Path

import equinox
import flax.linen
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbss
from jaxbss import InputError
from tests.sources import amari, drawn, mixed
from tests.support import gain, mismatch, room

X = mixed(drawn("laplace", "laplace", "laplace"))
SHORT = room(2, 2, samples=4096)


@pytest.mark.parametrize("method", ["picard", "fastica", "infomax"])
def test_a_score_that_is_the_usual_one_gives_the_usual_result(method):
    found = jaxbss.separate(X, method, score=lambda y: jnp.tanh(y))
    assert mismatch(found.sources, jaxbss.separate(X, method).sources) < 2e-3


def test_a_cost_of_the_outputs_sees_only_the_kept_samples():
    x, mask = X.copy(), np.arange(len(X)) < 500
    x[mask] *= np.float32([100, 1, 1])
    result = jaxbss.separate(x, "picard", mask=mask, cost=lambda y: -(y**4).mean(0).sum())
    assert amari(result.separator.unmixing) < 0.04


def test_a_cost_of_the_correlations_that_is_the_usual_one_gives_the_usual_result():
    usual, found = (
        jaxbss.separate(SHORT.mixture, "decorrelation", taps=2, blocks=4, **settings).sources
        for settings in ({"solver": "lm"}, {"cost": lambda r: (r**2).sum()})
    )
    assert mismatch(found, usual) < 5e-3


def test_a_model_of_one_line_separates(scene):
    result = jaxbss.separate(
        scene.mixture, "auxiva", model=lambda p: p.mean(1, keepdims=True) ** 0.5
    )
    assert gain(scene.references, result.sources) > 10


class Exponent(equinox.Module):
    layer: equinox.nn.MLP

    def __call__(self, powers):
        return powers.mean(1, keepdims=True) ** jax.nn.sigmoid(self.layer(jnp.ones(1))[0])


class Power(flax.linen.Module):
    @flax.linen.compact
    def __call__(self, powers):
        return jnp.exp(flax.linen.Dense(1)(jnp.log(powers.mean(1))[:, None, :, None])[..., 0] / 2)


def with_equinox():
    network = Exponent(equinox.nn.MLP(1, 1, 4, 1, jnp.tanh, key=jax.random.key(0)))
    weights, rest = equinox.partition(network, equinox.is_array)
    return weights, lambda weights: equinox.combine(weights, rest)


def with_flax():
    weights = Power().init(jax.random.key(0), jnp.ones((2, 3, 4)))
    return weights, lambda weights: lambda powers: Power().apply(weights, powers)


@pytest.mark.parametrize("library", [with_equinox, with_flax])
def test_a_networks_gradient_matches_finite_differences(library):
    with jax.enable_x64(True):
        weights, model = library()

        @jax.jit
        @jax.value_and_grad
        def score(weights):
            method = jaxbss.AuxIVA(model=model(weights), window=128, iterations=4, tolerance=0)
            return jnp.abs(jaxbss.separate(SHORT.mixture, method).sources).mean()

        ahead, behind = (
            score(jax.tree.map(lambda leaf, step=step: np.float64(leaf) + step, weights))
            for step in (1e-6, -1e-6)
        )
        slope = sum(leaf.sum() for leaf in jax.tree.leaves(ahead[1]))
        assert float(slope * 2e-6 / (ahead[0] - behind[0])) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("x", "method", "settings", "message"),
    [
        (SHORT.mixture, "auxiva", {"model": lambda p: p.mean(1)}, "keepdims"),
        (SHORT.mixture, "auxiva", {"model": lambda p: -p}, "variances are positive"),
        (X, "picard", {"cost": lambda y: y}, "one number"),
        (X, "picard", {"cost": "kurtosis"}, "a function from"),
        (X, "picard", {"cost": jnp.sum, "score": jnp.tanh}, "one of the two"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_are_named(x, method, settings, message):
    with pytest.raises(InputError, match=message):
        jaxbss.separate(x, method, **settings)


def test_the_command_line_takes_a_function_or_a_method_from_a_file(cli):
    np.save("x.npy", X)
    Path("mine.py").write_text(
        "import jaxbss\ndef cube(y): return y**3\nmethod = jaxbss.FastICA(score=cube)\n"
    )
    for options in ("--method fastica --set score=mine.py:cube", "--method mine.py:method"):
        assert cli("separate", "x.npy", "-o", "out", "--force", *options.split())[0] == 0
        assert amari(jaxbss.load("out/separator.npz").unmixing) < 0.04
    code, _, err = cli("separate", "x.npy", "-o", "new", "--method", "mine.py:other")
    assert code == 1 and "defines no 'other'" in err
