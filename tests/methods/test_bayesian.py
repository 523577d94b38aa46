"""Non-stationary ICA through `separate` and the command line."""

import functools
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxbss
from experiments.nsica import baselines, scenes
from jaxbss import InputError, SeparationWarning
from tests.support import mismatch

both = pytest.mark.parametrize("method", ["nsica-gibbs", "nsica-smc"])
S, B = scenes.switching("S", 0), scenes.switching("B", 0)


def separate(x, method, **arguments):
    """With fewer sweeps and particles than by default, for the tests' sake."""
    brief = {"chains": 2, "iterations": 200, "tolerance": 1, "particles": 100}
    return jaxbss.separate(
        x, method, **(brief if "gibbs" in method else {"particles": 200}) | arguments
    )


@functools.cache
def fitted(method):
    return separate(B.x, method)


@pytest.mark.parametrize(
    ("method", "sparse", "bimodal"), [("nsica-gibbs", 20, 25), ("nsica-smc", 16, 23)]
)
def test_tracks_either_family_blind(method, sparse, bimodal):
    assert scenes.pairing(S, separate(S.x, method).sources)[0] > sparse
    decibels, order = scenes.pairing(B, fitted(method).sources)
    assert (
        decibels > bimodal and scenes.angle(B, fitted(method).posterior.mixing.mean(0), order) < 2
    )


@both
def test_the_draws_are_aligned_with_the_sources_and_the_images_add_up(method):
    result = fitted(method)
    clean = np.einsum("tcs,ts->tc", result.posterior.mixing.mean(0), result.sources)
    assert mismatch(clean, B.x) < 0.06 and mismatch(result.images().sum(1), clean) < 1e-4
    assert mismatch(result.reconstruct([0]), B.x - result.images()[:, 0]) < 1e-5
    np.testing.assert_allclose(result.sources.std(0), 1, atol=1e-4)
    low, high = result.posterior.interval()
    assert 0.01 < np.median(high - low) < 0.15
    with pytest.raises(InputError, match="from 0 to 1"):
        result.posterior.interval(90)
    with pytest.raises(InputError, match="no separator to apply"):
        result.separator(B.x)


def test_gains_an_offset_a_dead_channel_and_a_masked_burst_do_little_harm():
    x, mask = np.insert(B.x * [1e-6, 1e4] + [1e-4, 0], 1, 0, axis=1), np.arange(1000) // 20 == 30
    x[mask, 2] += 1e7
    with pytest.warns(SeparationWarning, match="channel 1 is silent") as caught:
        result = separate(x, "nsica-gibbs", mask=mask)
    assert caught[0].filename == __file__
    assert scenes.pairing(B._replace(sources=B.sources[~mask]), result.sources[~mask])[0] > 18


def test_spikes_do_not_throw_the_path_off():
    factors = np.ones(1000)
    factors[[400, 700]] = 8, 1e5
    others = factors == 1
    sources = separate(B.x * factors[:, None], "nsica-smc").sources
    assert scenes.pairing(B._replace(sources=B.sources[others]), sources[others])[0] > 22


def test_the_evidence_is_in_the_inputs_units():
    scaled = separate(B.x * [4, 2], "nsica-smc").posterior.log_evidence
    assert float(fitted("nsica-smc").posterior.log_evidence - scaled) == pytest.approx(
        1000 * np.log(8), abs=30
    )


def test_speech_is_levelled_so_that_its_loudness_is_not_taken_for_drift():
    def decibels(scene):
        result = separate(scene.x, "nsica-smc")
        assert result.method.level and not fitted("nsica-smc").method.level
        return scenes.pairing(scene, result.sources)[0]

    # One filter's luck moves a score by 5 dB. Unlevelled, these scenes have a mean near 1.
    assert np.mean([decibels(scenes.speech(seed, None, 6000)) for seed in range(2)]) > 8


@pytest.mark.thorough
def test_a_traced_call_levels_what_a_plain_call_would():
    batch = np.float32([scenes.speech(0, None, 6000).x[:1000], B.x])
    results = jax.vmap(lambda x: separate(x, "nsica-smc", sources=2))(batch)
    assert separate(batch[0], "nsica-smc").method.level
    assert np.isnan(results.posterior.log_evidence).tolist() == [True, False]
    assert scenes.pairing(B, results.sources[1])[0] > 22 and np.isfinite(results.sources).all()


def test_three_sources_in_two_channels_come_near_the_oracle():
    scene = scenes.switching("U", 0)
    found = separate(scene.x, "nsica-gibbs", prior=scene.prior, chains=4).sources
    assert (
        scenes.pairing(scene, found)[0] > scenes.pairing(scene, baselines.oracle(scene)[0])[0] - 1
    )


def test_the_command_says_when_each_source_is_on(cli):
    scene = scenes.switching("on-off", 0)
    np.savetxt("in.csv", scene.x, delimiter=",", header="left,right", comments="")
    options = "--method nsica-smc --set switching=true --set particles=200 --report"
    assert cli("separate", "in.csv", "-o", "out", *options.split())[0] == 0
    sources, activity, mixing = (
        pd.read_csv(f"out/{name}.csv") for name in ("sources", "activity", "mixing")
    )
    order = scenes.pairing(scene, sources)[1]
    assert ((activity.to_numpy()[:, order] > 0.5) == scene.states).mean() > 0.93
    assert (mixing["source_1 in left low"] < mixing["source_1 in left high"]).all()
    assert "credible band" in Path("out/report.html").read_text("utf-8")


def test_gaussian_sources_are_never_a_quiet_success():
    with pytest.warns(SeparationWarning, match="cannot identify"):
        separate(
            np.random.default_rng(0).normal(size=(1000, 2)) @ [[1, 0.5], [0.3, 1]], "nsica-gibbs"
        )


def test_chains_that_disagree_warn():
    with pytest.warns(SeparationWarning, match="R-hat is 1"):
        separate(S.x, "nsica-gibbs", tolerance=1e-4)


@pytest.mark.parametrize(
    ("x", "arguments", "message"),
    [
        (S.x[:10], {}, "at least 20"),
        (S.x, {"sources": 17}, "at most 16 sources"),
        (S.x, {"sources": "auto"}, "cannot count"),
        (S.x, {"prior": "flat"}, "jaxbss.bayes.Prior"),
        (S.x, {"prior": S.prior, "sources": 3}, "in the prior alone"),
        (np.broadcast_to(np.int8(1), (10**8, 2)), {}, "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_are_named(x, arguments, message):
    with pytest.raises(InputError, match=message):
        jaxbss.separate(x, "nsica-gibbs", **arguments)
