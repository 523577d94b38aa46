"""The targets, on draws that the defaults were not chosen on, and each solver."""

import numpy as np
import optax
import pytest

import jaxbss
from experiments.paper import figures, scenes
from experiments.thesis.scenes import TABLE_4_1, random_filters
from jaxbss.scenes import convolutive
from tests.support import mismatch

RANDOM = np.random.default_rng(0)
MILD = random_filters(RANDOM, 2, 3, 0.4)
TALKERS = scenes.speech(None, RANDOM, MILD)


def ratios(draws, *arguments, **settings):
    results = (jaxbss.separate(scene.mixture, *arguments, **settings) for scene in draws)
    return np.array([scenes.sir(r.separator, s) for r, s in zip(results, draws, strict=True)])


def speech(data, system):
    random = np.random.default_rng(2027)
    return [scenes.speech(data, random, system(random)) for _ in range(30)]


def test_the_default_beats_the_papers_nga_and_keeps_the_spectra(data):
    draws = speech(data, scenes.restricted)
    ours = ratios(draws, "nga-lp")
    assert ours.mean() > max(28, ratios(draws, "nga", solver="block").mean() + 7)
    assert (ours < 20).sum() <= 2
    found = ((jaxbss.separate(s.mixture, "nga-lp").sources, s.references) for s in draws)
    assert np.mean([scenes.spectral_error(*pair) for pair in found]) < 1.5


def test_the_default_survives_strong_cross_paths(data):
    assert ratios(speech(data, lambda _: TABLE_4_1), "nga-lp").mean() > 18
    assert ratios(speech(data, scenes.unrestricted), "nga-lp").mean() > 24


def test_the_predictors_must_be_folded_back(data):
    draws = speech(data, scenes.restricted)[:5]
    printed = [figures.by_block_rule(figures.residuals(s.mixture), "nga") for s in draws]
    folded = [figures.by_block_rule(s.mixture, "nga-lp", shape=1) for s in draws]
    scores = [np.mean([*map(figures.rejection, fits, draws)]) for fits in (printed, folded)]
    assert scores[1] > scores[0] + 10


def test_with_no_step_the_outputs_are_the_prediction_residuals():
    x = TALKERS.mixture - TALKERS.mixture.mean(0)
    separator = figures.by_block_rule(x, "nga-lp", step=0)
    expected = figures.residuals(x)[:, separator.order]
    assert mismatch(separator.outputs(x), expected / expected.std(0)) < 5e-2


def test_a_pass_of_the_block_rule_is_the_papers():
    x = np.random.default_rng(1).laplace(size=(2048, 2)) @ [[1, 0.5], [0.2, 1]]
    x = (x - x.mean(0)) / x.std(0)
    responses, padded = np.tile(np.eye(2) + 0j, (16, 1, 1)), np.pad(x, ((4, 12), (0, 0)))
    for start in range(0, 2048, 8):
        spectra = responses @ np.fft.fft(padded[start : start + 16], axis=0)[..., None]
        outputs = np.fft.ifft(spectra, axis=0).real
        scores = outputs / np.hypot(outputs, 1e-3) * np.pad(np.ones(8), 4)[:, None, None]
        product = np.fft.fft(scores, axis=0) @ spectra.conj().swapaxes(1, 2) / 8
        responses += 1e-3 * (np.eye(2) - product) @ responses
    expected = np.roll(np.fft.ifft(responses, axis=0).real, 8, 0).transpose(1, 2, 0)
    separator = jaxbss.separate(x, "nga", solver="block", taps=16, iterations=1).separator
    found, expected = np.asarray(separator.filters), expected[separator.order]
    found, expected = (w / w.max((1, 2), keepdims=True) for w in (found, expected))
    assert (
        mismatch(found, expected)
        < 1e-3
        < 0.02
        < mismatch(found[..., 8], np.eye(2)[separator.order])
    )


def test_the_batch_rule_separates_from_the_identity_with_a_shared_predictor():
    assert ratios([TALKERS], "nga-lp", start="identity", predictor="shared") > 25


def test_optax_lowers_the_public_cost():
    x = convolutive(RANDOM.laplace(size=(20_000, 2)), MILD)
    result = jaxbss.separate(x.mixture, "nga", taps=16, start="identity", solver=optax.lbfgs())
    assert scenes.sir(result.separator, x) > 25
    centred, filters = x.mixture - x.mixture.mean(0), result.separator.filters
    cost = jaxbss.costs.ggd_likelihood(filters, centred, delay=8) - np.log(centred.std(0)).sum()
    assert cost == pytest.approx(float(result.costs[-1]), abs=5e-3)


def test_an_adaptive_score_separates_three_sources_flat_and_spiky():
    random = np.random.default_rng(0)
    sources = np.c_[random.uniform(-2, 2, (40_000, 2)), random.laplace(size=40_000)]
    scene = convolutive(sources, random_filters(random, 3, 2, 0.3))
    assert ratios([scene], "nga", taps=16, score="adaptive") > 18


def test_a_score_that_does_not_suit_the_sources_is_never_a_quiet_success():
    scene = convolutive(RANDOM.uniform(-1, 1, (scenes.SAMPLES, 2)), MILD)
    with pytest.warns(jaxbss.SeparationWarning, match="try score='adaptive'"):
        jaxbss.separate(scene.mixture, "nga-lp")


def test_short_causal_filters_start_long_two_sided_ones():
    exact = jaxbss.FIRSeparator.of(
        np.float32(MILD * [[[1], [-1]], [[-1], [1]]]), np.float32(TALKERS.mixture.T)
    )
    assert ratios([TALKERS], "nga", initial=exact, iterations=1, tolerance=0) > 30


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"taps": 30, "solver": "block"}, "multiple of 4"),
        ({"taps": 8000}, "too short for 8000 taps"),
        ({"shape": 0}, "shape must be a number from 0.1 to 10"),
        ({"solver": "block", "step": 1}, "diverged.*Lower the solver's step"),
        ({"solver": "blok"}, "Did you mean 'block'"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(jaxbss.InputError, match=message):
        jaxbss.separate(TALKERS.mixture, "nga-lp", **settings)
