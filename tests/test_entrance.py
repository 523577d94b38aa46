"""The promises that every method keeps, on clean input."""

import functools
import gc
import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxbss
from jaxbss import entrance
from jaxbss.pipelines import convolutive
from tests.support import CONVOLUTIVE, FAMILIES, RATE, SAMPLES, gain, mismatch, room

every_method = pytest.mark.parametrize("method", CONVOLUTIVE)
each_family = pytest.mark.parametrize("method", FAMILIES)


@functools.cache
def fitted(method):
    return jaxbss.separate(room(2, 2).mixture, method)


def test_audio_gets_multiscale(scene):
    result = jaxbss.separate(scene.mixture, sample_rate=RATE)
    assert (result.method.name, result.method.window) == ("multiscale", 4096)
    assert result.sources.dtype == np.float32 and result.costs.shape == (result.iterations,)


@pytest.mark.parametrize(("rate", "channels"), [(None, 2), (RATE, 18)])
def test_other_data_needs_a_method(scene, rate, channels):
    with pytest.raises(jaxbss.InputError, match=r"'multiscale'.*'picard'"):
        jaxbss.separate(np.tile(scene.mixture, channels // 2), sample_rate=rate)


@every_method
def test_the_same_input_gives_the_same_output(scene, method):
    again = jaxbss.separate(scene.mixture, jaxbss.METHODS[method]())
    np.testing.assert_array_equal(again.sources, fitted(method).sources)


@every_method
def test_sources_are_loudest_first_at_the_references_own_scale(scene, method):
    references = scene.images * np.array([0.5, 1])[:, None]
    result = jaxbss.separate(references.sum(1), method, reference=1)
    assert mismatch(result.sources, references[:, ::-1, 1]) < 0.25


@every_method
def test_images_add_up_to_the_input(scene, method):
    mixture = scene.mixture + np.float32([0.25, -0.5])
    result = jaxbss.separate(mixture, method)
    images, centred = np.asarray(result.images()), mixture - mixture.mean(0, dtype=float)
    assert mismatch(images.sum(1), centred) < 1e-4
    assert mismatch(images[:, :, 0], result.sources) < 1e-5
    assert np.abs(result.residual()).max() < 1e-4
    assert mismatch(result.reconstruct(exclude=[0]), mixture - images[:, 0]) < 1e-5
    assert mismatch(result.reconstruct(), mixture) < 1e-6
    with pytest.raises(jaxbss.InputError, match="from 0 to 1"):
        result.reconstruct(exclude=[2])


def test_one_source_leaves_the_other_as_the_residual(scene):
    images = scene.images * np.array([1, 0.5])[:, None]
    result = jaxbss.separate(images.sum(1), "auxiva", sources=1)
    assert mismatch(result.sources, images[:, :1, 0]) < 0.25
    assert mismatch(result.residual(), images[:, 1]) < 0.4


@every_method
@settings(max_examples=4)
@given(exponent=st.floats(-25, 25), sign=st.sampled_from([-1, 1]))
def test_overall_gain_only_scales_the_result(method, exponent, sign):
    factor = sign * 10.0**exponent
    result = jaxbss.separate(np.float32(factor) * room(2, 2).mixture, method)
    assert mismatch(np.asarray(result.sources, float) / factor, fitted(method).sources) < 5e-3


@every_method
@settings(max_examples=4)
@given(exponent=st.floats(-8, 8))
def test_the_gain_of_another_channel_changes_nothing(method, exponent):
    result = jaxbss.separate(room(2, 2).mixture * np.float32([1, 10**exponent]), method)
    assert mismatch(result.sources, fitted(method).sources) < 5e-3


@every_method
def test_channel_order_changes_little(scene, method):
    swapped = jaxbss.separate(scene.mixture[:, ::-1], method, reference=1)
    assert gain(np.asarray(fitted(method).sources), swapped.sources) > 15


@each_family
def test_padding_changes_nothing(scene, method):
    options = {"sample_rate": None, "sources": None, "seed": 0, "reference": None, "settings": {}}
    padded = entrance.run(scene.mixture, method, pad=lambda _: 2**16, **options)
    assert padded.iterations == fitted(method).iterations
    assert mismatch(padded.sources, fitted(method).sources) < 2e-3


def test_a_similar_length_is_not_compiled_again(scene):
    fitted("auxiva")
    with jax.no_tracing():
        assert len(jaxbss.separate(scene.mixture[:-100], "auxiva").sources) == SAMPLES - 100


def test_a_sweep_frees_the_programs_that_it_has_left_behind(scene, monkeypatch):
    fewer = functools.lru_cache(2)(convolutive.compiled.__wrapped__)
    monkeypatch.setattr(convolutive, "compiled", fewer)

    def programs_after(method):
        jaxbss.separate(scene.mixture, method)
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    first, second = programs_after("auxiva"), programs_after("ilrma")
    assert second == first


@every_method
def test_masked_samples_do_not_reach_the_fit(scene, method):
    mask, spoilt = np.arange(SAMPLES) < 8000, scene.mixture.copy()
    spoilt[mask] = np.diff(50 * np.random.default_rng(0).normal(size=(8001, 2)), axis=0)
    clean, dirty = (jaxbss.separate(x, method, mask=mask) for x in (scene.mixture, spoilt))
    assert dirty.costs[-1] == pytest.approx(float(clean.costs[-1]), abs=1e-3)
    assert gain(scene.references[20_000:], dirty.sources[20_000:]) > 10


def test_importing_changes_no_jax_setting():
    script = (
        "import jax; before = dict(jax.config.values); import jaxbss\n"
        "[getattr(jaxbss, name) for name in jaxbss.__all__]\n"
        "assert before.items() <= jax.config.values.items()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
