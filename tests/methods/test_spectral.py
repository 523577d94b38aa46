import dataclasses
import functools

import numpy as np
import pytest

import jaxbss
from tests.support import CONVOLUTIVE, FAMILIES, SAMPLES, gain, mismatch, room, si_sdr

ONE_WINDOW = ["auxiva", "ilrma", "fastmnmf"]


@pytest.mark.parametrize(
    ("method", "sources", "channels"),
    [
        *((method, 2, 2) for method in CONVOLUTIVE),
        *((method, 3, 3) for method in [*FAMILIES, "auxiva", "parra-spence"]),
        *((method, 2, 3) for method in [*FAMILIES, "ilrma"]),
    ],
)
def test_separates(method, sources, channels):
    scene = room(sources, channels)
    result = jaxbss.separate(scene.mixture, method, sources=sources)
    assert gain(scene.references, result.sources) > 10
    assert result.converged and result.status is jaxbss.Status.OK


def test_many_channels():
    scene = room(2, 6)
    result = jaxbss.separate(scene.mixture, "ilrma", sources=2, window=512)
    assert gain(scene.references, result.sources) > 10


def test_more_sources_than_microphones():
    talkers = jaxbss.scenes.synthetic_talkers(3, SAMPLES)
    scene = jaxbss.scenes.instantaneous(talkers, jaxbss.scenes.panning([10, 45, 80]))
    result = jaxbss.separate(scene.mixture, "fastmnmf", sources=3, window=1024)
    assert result.sources.shape == (SAMPLES, 3)
    assert gain(scene.references, result.sources) > 3


@pytest.mark.parametrize(
    "method",
    [
        jaxbss.AuxIVA(update="iss"),
        jaxbss.AuxIVA(model="gauss", update="ip"),
        jaxbss.AuxIVA(model="gauss", update="exact"),
        jaxbss.ILRMA(update="iss"),
        jaxbss.FastMNMF(update="ip"),
    ],
    ids=repr,
)
def test_any_model_descends_with_any_update(scene, method):
    result = jaxbss.separate(scene.mixture, method, window=1024, iterations=60, tolerance=0)
    assert result.iterations == len(result.costs) == 60
    assert np.diff(result.costs).max() < 1e-5
    assert gain(scene.references, result.sources) > 10


def test_the_exact_update_needs_two_channels():
    with pytest.raises(jaxbss.InputError, match="needs 2 channels, not 3"):
        jaxbss.separate(room(3, 3).mixture, "auxiva", update="exact")


@pytest.mark.parametrize("method", ONE_WINDOW)
def test_a_warm_start_begins_near_the_end(scene, method):
    cold = jaxbss.separate(scene.mixture, method)
    warm = jaxbss.separate(scene.mixture, method, initial=cold.separator)
    assert warm.costs[0] < (cold.costs[0] + 3 * cold.costs[-1]) / 4
    assert gain(scene.references, warm.sources) > gain(scene.references, cold.sources) - 1


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_any_seed_gives_the_usual_quality(scene, seed):
    usual, other = (jaxbss.separate(scene.mixture, "multiscale", seed=s).sources for s in (0, seed))
    assert 0 < mismatch(other, usual) < 0.2


@pytest.mark.parametrize("mixing", [[[0.9, 0.5], [0.4, 0.9]], np.eye(3) + 0.4], ids=["2", "3"])
def test_a_matrix_is_used_where_one_suffices(mixing):
    talkers = jaxbss.scenes.synthetic_talkers(len(mixing), SAMPLES)
    scene = jaxbss.scenes.instantaneous(talkers, mixing)
    assert si_sdr(scene.references, jaxbss.separate(scene.mixture, "multiscale").sources).min() > 40


def test_a_loose_tolerance_does_not_stop_on_the_early_plateau(scene):
    loose, full = (
        jaxbss.separate(scene.mixture, "fastmnmf", tolerance=t).costs for t in (2e-2, 5e-4)
    )
    assert loose[-1] < (full[10] + full[-1]) / 2


def test_the_mask_can_be_turned_off(scene):
    assert jaxbss.separate(scene.mixture, "multiscale").separator.postfilter == 0  # it is dry
    echoic = functools.partial(jaxbss.separate, scene.mixture, "multiscale", window=64)
    masked, plain = echoic(postfilter=0.5), echoic(postfilter=0)
    assert 1e-3 < mismatch(masked.sources, plain.sources) < 0.2
    blended = dataclasses.replace(plain.separator, weights=np.float32([0.25, 0.75, 0]))
    views = [
        dataclasses.replace(view, order=blended.order)(scene.mixture) for view in blended.views[:2]
    ]
    assert mismatch(blended(scene.mixture), (views[0] + 3 * views[1]) / 4) < 1e-5
    sharpened = dataclasses.replace(blended, postfilter=masked.separator.postfilter)
    assert mismatch(sharpened(scene.mixture), blended(scene.mixture)) > 1e-3


@pytest.mark.parametrize(
    ("samples", "channels", "rate", "window"),
    [
        (128_000, 2, 16_000, 8192),
        (9_600_000, 2, 16_000, 16_384),
        (384_000, 2, 48_000, 24_576),
        (32_000, 2, 16_000, 4096),
        (128_000, 8, 16_000, 4096),
        (1024, 2, 16_000, 256),
    ],
)
def test_the_window_follows_the_rate_and_the_length(samples, channels, rate, window):
    shape = jaxbss.methods.base.Shape(samples, channels, channels, rate)
    assert jaxbss.Multiscale().resolve(shape).window == window
