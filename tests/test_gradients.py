"""Gradients of `separate`, against finite differences in float64."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbss
from jaxbss.solvers import implicit
from tests.sources import mixed, varied
from tests.support import CONVOLUTIVE, ONLINE, SAMPLERS, mismatch, room

X = mixed(varied())[:1500].astype(float)
# Few taps, since a search that is cut short in many is too sensitive for finite differences.
BRIEF = {"window": 128, "taps": 3}
LOOSE, TIGHT = 1e-2, 1e-12


def loss(x, method, sources=2):
    separated = jaxbss.separate(x, method, sources=sources).sources
    return (separated[:, 0] ** 2 * jnp.cos(jnp.arange(len(x)))).mean()


def case(name, channels=2, **settings):
    kind = jaxbss.METHODS[name]
    brief = {key: value for key, value in BRIEF.items() if key in kind.settings()}
    if name in CONVOLUTIVE + ONLINE:
        x = room(channels, channels, samples=4096).mixture.astype(float)
        return x, kind().with_settings(**brief | {"iterations": 5} | settings)
    return X, kind().with_settings(**{"iterations": 40} | settings)


def slope_ratio(value_and_gradient, x, method):
    """The gradient over a central difference, along all of the input and real-valued settings."""
    random = np.random.default_rng(0)
    point = jax.tree.map(np.float64, (x, method))
    step = jax.tree.map(lambda leaf: 1e-8 * leaf * random.normal(size=leaf.shape), point)
    ahead, behind = (
        value_and_gradient(*jax.tree.map(move, point, step))[0] for move in (np.add, np.subtract)
    )
    gradient = value_and_gradient(*point)[1]
    assert gradient[0].dtype == np.float64
    along = sum(map(np.vdot, jax.tree.leaves(gradient), jax.tree.leaves(step)))
    return float(2 * along / (ahead - behind))


def differentiated(sources=2):
    return jax.jit(jax.value_and_grad(functools.partial(loss, sources=sources), (0, 1)))


@pytest.mark.parametrize("name", [name for name in jaxbss.METHODS if name not in SAMPLERS])
def test_every_gradient_matches_finite_differences_and_is_finite_on_awkward_input(name):
    x, method = case(name)
    white = np.linalg.svd(x - x.mean(0), full_matrices=False)[0]
    with jax.enable_x64(True):
        function = differentiated()
        for tolerance in (LOOSE, TIGHT):
            method = dataclasses.replace(method, tolerance=np.float64(tolerance))
            assert slope_ratio(function, x, method) == pytest.approx(1, abs=1e-3), tolerance
        for label, awkward in {"silent": 0 * x, "white": white, "copies": x * 0 + x[:, :1]}.items():
            gradient = function(*jax.tree.map(np.float64, (awkward, method)))[1]
            assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient)), label


def test_three_channels_of_room_audio():
    with jax.enable_x64(True):
        assert slope_ratio(differentiated(3), *case("auxiva", 3)) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("picard", {}), ("decorrelation", {"solver": "lm", "iterations": 100})],
    ids=["picard", "decorrelation"],
)
def test_a_converged_fit_needs_no_pass_back_through_its_steps(name, settings, monkeypatch):
    monkeypatch.setattr(implicit, "_replaced_if", lambda needed, unrolled, found: found)
    jax.clear_caches()
    with jax.enable_x64(True):
        ratio = slope_ratio(differentiated(), *case(name, tolerance=TIGHT, **settings))
    jax.clear_caches()
    assert ratio == pytest.approx(1, abs=1e-3)


def test_memory_does_not_grow_with_the_iterations():
    def temporary_bytes(iterations):
        gradient = jax.grad(lambda x: loss(x, jaxbss.AuxIVA(window=4096, iterations=iterations)))
        program = jax.jit(gradient).lower(jax.ShapeDtypeStruct((128_000, 2), jnp.float32))
        return program.compile().memory_analysis().temp_size_in_bytes

    assert temporary_bytes(50_000) < 1e8


def test_float32_room_gradients_are_finite_on_awkward_input():
    x, method = case("auxiva")
    gradient = jax.jit(jax.grad(loss))
    assert np.abs(gradient(x, method)).max() > 0
    for awkward in (x, 0 * x, x[:, [0, 0]], x * (np.arange(len(x)) > 2000)[:, None], 1e-12 * x):
        assert np.isfinite(gradient(awkward, method)).all()


def test_float32_gradients_through_vmap_are_finite_and_each_members_own():
    x = X - X.mean(0)
    white = np.linalg.svd(x, full_matrices=False)[0]
    batch = np.float32([x, 0 * x, x[:, [0, 0, 1]], white, 1e-9 * x])
    each = jax.vmap(lambda x: loss(x, "picard", 3))
    gradients = jax.jit(jax.grad(lambda batch: each(batch).sum()))(batch)
    assert np.isfinite(gradients).all() and mismatch(1e-9 * gradients[4], gradients[0]) < 1e-2
