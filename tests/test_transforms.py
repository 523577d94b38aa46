"""`separate` under `jit`, `vmap` and `grad`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbss
from jaxbss import Status
from tests.support import CONVOLUTIVE, FAMILIES, SAMPLES, gain, mismatch, room

every_method = pytest.mark.parametrize("method", CONVOLUTIVE)
each_family = pytest.mark.parametrize("method", FAMILIES)


@functools.cache
def traced(method):
    return jax.jit(functools.partial(jaxbss.separate, method=method, sources=2))


@each_family
def test_jit_gives_the_same_result(scene, method):
    plain, compiled = jaxbss.separate(scene.mixture, method), traced(method)(scene.mixture)
    assert mismatch(compiled.sources, plain.sources) < 1e-3
    assert (compiled.iterations, compiled.status) == (plain.iterations, Status.OK)
    np.testing.assert_allclose(compiled.costs[plain.iterations - 1 :], plain.costs[-1], atol=1e-4)


@each_family
def test_faults_in_traced_values_become_a_status(scene, method):
    def status(x):
        return traced(method)(np.float32(x)).status

    silence = traced(method)(0 * scene.mixture)
    assert silence.status == Status.NOTHING_TO_SEPARATE and not silence.sources.any()
    assert status(scene.mixture[:, [0, 0]]) == Status.NOTHING_TO_SEPARATE
    assert (
        status(np.where(np.arange(SAMPLES)[:, None] == 9, np.nan, scene.mixture))
        == Status.NOT_FINITE
    )
    assert status(np.random.default_rng(0).normal(size=(SAMPLES, 2))) == Status.UNIDENTIFIABLE


def test_a_traced_dead_channel_is_passed_over(scene):
    x = np.insert(scene.mixture, 0, 0, axis=1)
    result = traced("auxiva")(x)
    assert result.status == Status.OK and gain(scene.references, result.sources) > 10
    assert (
        jax.jit(lambda x: jaxbss.separate(x, "auxiva", sources=3).status)(x) == Status.RANK_TOO_LOW
    )


@each_family
def test_vmap_matches_a_loop(method):
    batch = np.stack([room(2, 2, seed=seed).mixture for seed in range(2)])
    results = jax.vmap(lambda x, seed: jaxbss.separate(x, method, sources=2, seed=seed))(
        batch, jnp.arange(2)
    )
    for seed, x in enumerate(batch):
        assert mismatch(results.sources[seed], jaxbss.separate(x, method, seed=seed).sources) < 5e-3


def test_a_batched_result_is_used_inside_vmap(scene):
    results = jax.vmap(traced("auxiva"))(np.stack([scene.mixture, 2 * scene.mixture]))
    assert mismatch(jax.vmap(jaxbss.Separation.images)(results)[..., 0], results.sources) < 1e-5
    with pytest.raises(jaxbss.InputError, match="batch"):
        results.images()


def test_vmap_over_a_setting(scene):
    def iterations(tolerance):
        return jaxbss.separate(scene.mixture, jaxbss.ILRMA(tolerance=tolerance)).iterations

    swept = jax.vmap(iterations)(jnp.array([1e-1, 1e-3]))
    assert swept.tolist() == [iterations(1e-1), iterations(1e-3)] and swept[0] < swept[1]


def test_a_traced_shape_setting_is_refused(scene):
    with pytest.raises(jaxbss.InputError, match="window sets the compiled program"):
        jax.jit(lambda window: jaxbss.separate(scene.mixture, "auxiva", window=window))(512)
