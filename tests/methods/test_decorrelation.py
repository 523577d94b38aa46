"""The targets, on draws that the defaults were not chosen on, and the settings."""

import numpy as np
import pytest
from scipy.signal import lfilter

import jaxbss
from experiments.thesis import fits, scenes
from experiments.thesis.chapter4 import BFGS, PUBLISHED
from jaxbss.scenes import convolutive
from tests.support import gain, mismatch, room, si_sdr

AR = scenes.autoregressive(np.random.default_rng(1))


@pytest.fixture
def random():
    return np.random.default_rng(2027)


@pytest.mark.filterwarnings("ignore:.*cannot identify")  # about one run in a hundred
@pytest.mark.parametrize("angle", PUBLISHED)
def test_table_4_2_is_reproduced_and_beaten(random, angle):
    draws = [scenes.autoregressive(random, angle) for _ in range(300)]
    np.testing.assert_allclose(fits.mean_score(BFGS, draws), PUBLISHED[angle], atol=1.5)
    assert (fits.mean_score(fits.default(5), draws[:100]) > np.add(PUBLISHED[angle], 3)).all()


def test_three_sources(data, random):
    draws = [scenes.audio(data, random, "sms", 3, 0.5) for _ in range(20)]
    assert fits.mean_score(fits.default(5), draws).min() > 40


def test_equation_4_49(data, random):
    draws = [convolutive(scenes.clips(data, random, "sm"), scenes.EQUATION_4_49) for _ in range(20)]
    assert fits.mean_score(fits.default(1), draws).min() > 68


def test_four_ill_conditioned_sources(data, random):
    clips = (scenes.clips(data, random, "smms", 72_000, 16_000) for _ in range(10))
    draws = (convolutive(each, scenes.ILL_CONDITIONED) for each in clips)
    assert fits.mean_score(fits.default(1), draws, fits.ranked)[-1] > 44


def test_the_diagonal_is_held_only_where_the_data_allow(random):
    sources = scenes.clips(None, random, "ss", 20_000)
    held, general = (
        jaxbss.separate(convolutive(sources, h).mixture, "decorrelation", taps=5).separator.filters
        for h in (scenes.TABLE_4_1, scenes.TABLE_4_1 + np.eye(2)[..., None] * np.eye(5)[2] / 2)
    )
    steady = jaxbss.separate(AR.mixture, "decorrelation", taps=5).separator.filters
    assert not fits.in_order(np.asarray(steady))[[0, 1], [0, 1], 1:].any()
    assert jaxbss.metrics.isr(held, scenes.TABLE_4_1).max() < -40
    assert np.abs(general[:, :, 1:]).min(0).max(1).min() > 0.1


def test_cross_paths_far_stronger_than_the_direct_ones(random):
    draws = [scenes.audio(None, random, "ss", 30, 0.9091) for _ in range(5)]
    assert fits.mean_score(fits.default(30), draws).min() > 25


def test_naming_a_solver_runs_the_thesis_in_the_inputs_units():
    x = AR.mixture * [1, 50]
    result = jaxbss.separate(x, "decorrelation", taps=5, solver="bfgs")
    chosen = result.method
    assert (chosen.weighting, chosen.constraint, chosen.lags) == ("none", "diagonal", 8)
    filters = np.asarray(result.separator.filters)[np.argsort(result.separator.order)]
    assert mismatch(filters * [[[1], [50]], [[1 / 50], [1]]], BFGS(AR)) < 5e-3
    assert si_sdr(AR.references, result.sources).min() > 12


@pytest.mark.parametrize("constraint", ["power", "norm"])
def test_constraints_hold_in_the_inputs_units(constraint):
    x = 1e4 * AR.mixture * [1, 3]
    separator = jaxbss.separate(x, "decorrelation", taps=1, constraint=constraint).separator
    sizes = separator.outputs(x).std(0) if constraint == "power" else (separator.filters**2).sum(1)
    np.testing.assert_allclose(sizes, 1, rtol=1e-3)


@pytest.mark.filterwarnings("ignore::jaxbss.SeparationWarning")
def test_optimal_weighting_beats_the_thesis(random):
    draws = [scenes.autoregressive(random) for _ in range(40)]
    better = fits.mean_score(fits.default(5, weighting="optimal", starts=3), draws)
    assert (better > fits.mean_score(BFGS, draws) + 4).all()


@pytest.mark.filterwarnings("ignore::jaxbss.SeparationWarning")
@pytest.mark.parametrize(
    "settings",
    [{}, {"weighting": "prewhitened"}, {"segmentation": "eigenvalue"}],
    ids=["default", "prewhitened", "segmented"],
)
def test_known_noise_does_little_harm(random, settings):
    sources = scenes.clips(None, random, "ss", 40_000)
    scene = convolutive(sources, scenes.unit_diagonal([0.5, -0.3], [-0.2, 0.6]))
    hum = np.random.default_rng(0).normal(size=(80_000, 1)) * [0.3, 0.25]
    noisy = scene._replace(mixture=100 * (scene.mixture + hum[:40_000]))
    told = fits.default(2, noise=100 * hum[40_000:], **settings)
    assert fits.quality(told(noisy), scene).min() > 25


def test_a_warm_start_keeps_its_filters():
    cold = jaxbss.separate(AR.mixture, "decorrelation", taps=5)
    options = {"taps": 5, "constraint": "diagonal", "initial": cold.separator}
    warm = jaxbss.separate(AR.mixture, "decorrelation", **options)
    assert warm.iterations <= 3 and mismatch(warm.separator.filters, cold.separator.filters) < 1e-2
    with pytest.raises(jaxbss.InputError, match=r"\(2, 2, 5\).*do not fit.*\(2, 2, 3\)"):
        jaxbss.separate(AR.mixture, "decorrelation", **options | {"taps": 3})


def test_a_spectral_separator_is_no_start_for_filters(scene):
    initial = jaxbss.separate(scene.mixture, "auxiva").separator
    with pytest.raises(jaxbss.InputError, match="starts only from a FIRSeparator"):
        jaxbss.separate(scene.mixture, "decorrelation", initial=initial)


def test_gaussian_sources_of_one_spectrum_are_never_a_quiet_success(random):
    sources = np.column_stack([scenes.all_pole(random, 0.2, 5000) for _ in range(2)])
    with pytest.warns(jaxbss.SeparationWarning, match="must differ in spectrum"):
        jaxbss.separate(sources @ [[1, 0.5], [0.3, 1]], "decorrelation", taps=5)


def test_steady_sources_under_general_mixing_are_never_a_quiet_success(random):
    noises = random.normal(size=(2, 20_000))
    sources = np.transpose(
        [lfilter([1], [1, -a, 0.64], n) for a, n in zip((1.3, 0.5), noises, strict=True)]
    )
    x = jaxbss.scenes.convolutive(sources, random.normal(size=(2, 2, 5))).mixture
    with pytest.warns(jaxbss.SeparationWarning, match="filters this free"):
        jaxbss.separate(x, "decorrelation", taps=5)


def test_parra_and_spences_own_form_separates_weak_crosstalk(random):
    scene = convolutive(
        scenes.clips(None, random, "ss", 48_000), scenes.random_filters(random, 2, 16, 0.15)
    )
    settings = {"weighting": "none", "taps": 64, "blocks": 8, "tolerance": 1e-3, "noise": 1e-6}
    result = jaxbss.separate(scene.mixture, "parra-spence", **settings)
    assert gain(scene.references, result.sources) > 10
    assert result.separator.filters.shape == (2, 2, 64)


def test_parra_spence_refuses_spare_channels():
    with pytest.raises(jaxbss.InputError, match="a source for each of the 3 channels"):
        jaxbss.separate(room(2, 3).mixture, "parra-spence", sources=2)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("decorrelation", {"taps": 4096}, "over the limit of 8192"),
        ("decorrelation", {"taps": 1024}, "too short"),
        ("decorrelation", {"taps": 64, "window": 128}, "at least 4 x taps"),
        ("decorrelation", {"solver": "newton"}, "solver 'newton'"),
        ("decorrelation", {"weighting": "likelihood", "solver": "lm"}, "cannot use this solver"),
        ("decorrelation", {"weighting": "likelihood", "noise": 1}, "cannot use this noise"),
        ("decorrelation", {"noise": np.ones(3)}, r"noise has shape \(3,\)"),
        ("decorrelation", {"noise": 1e3}, "variance of 1e.03 in channel 0, where the whole input"),
        ("parra-spence", {"noise": 2 * AR.mixture}, "where the whole input has"),
        ("decorrelation", {"solver": "adam"}, r"also takes an optax optimiser"),
        ("parra-spence", {"taps": 600, "window": 1024}, "at most half the window"),
    ],
)
def test_bad_settings_are_named(method, settings, message):
    with pytest.raises(jaxbss.InputError, match=message):
        jaxbss.separate(AR.mixture, method, **settings)
