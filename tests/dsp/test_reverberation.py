"""Weighted prediction error, against nara_wpe and against the known early sound."""

import jax
import numpy as np
import pytest
import soundfile

import jaxbss
from jaxbss import InputError, scenes
from jaxbss.dsp.reverberation import innovations
from jaxbss.dsp.stft import stft
from tests.support import RATE, SAMPLES, mismatch, si_sdr

FILTERS = 0.06 * np.random.default_rng(0).normal(size=(2, 1, 4000)) * np.exp(-np.arange(4000) / 900)
FILTERS[..., 0] = 1
TALKER = scenes.synthetic_talkers(1, SAMPLES)
X = scenes.convolutive(TALKER, FILTERS, noise_db=-40).mixture


def test_it_agrees_with_nara_wpe():
    spectra = stft(np.float32(X.T), 512)
    expected = pytest.importorskip("nara_wpe.wpe").wpe(np.asarray(spectra, complex), 10, 3, 3)
    found = jax.jit(innovations, static_argnums=(1, 2, 3))(spectra, 10, 3, 3)
    assert mismatch(found, expected) < 0.05 * mismatch(spectra, expected)


def test_the_late_echo_goes_at_any_gain_and_silence_stays():
    early = scenes.convolutive(TALKER, FILTERS[..., :400]).references
    dry = jaxbss.dereverberate(X, RATE)
    assert si_sdr(early, dry[:, :1]) > si_sdr(early, X[:, :1]) + 5
    assert mismatch(jaxbss.dereverberate(1e-9 * X, RATE), 1e-9 * dry) < 1e-2
    assert not jaxbss.dereverberate(0 * X, RATE).any()


def test_the_commands(cli):
    soundfile.write("echoes.wav", X, RATE, "FLOAT")
    assert cli("dereverberate", "echoes.wav", "-o", "dry")[0] == 0
    dry = soundfile.read("dry/dereverberated.wav")[0]
    assert mismatch(dry, jaxbss.dereverberate(X, RATE)) < 1e-2
    assert cli("separate", "echoes.wav", "-o", "out", "--dereverberate", "--method", "pca")[0] == 0
    total = sum(soundfile.read(f"out/source_{number}.wav")[0] for number in (1, 2))
    assert mismatch(total, dry[:, 0]) < 0.3 * mismatch(total, X[:, 0])


@pytest.mark.parametrize(
    ("x", "settings", "message"),
    [
        (X.T, {}, "must be .samples, channels"),
        (X[:100], {}, "too few"),
        (X, {"taps": 900}, "taps must"),
    ],
)
def test_mistakes_are_named(x, settings, message):
    with pytest.raises(InputError, match=message):
        jaxbss.dereverberate(x, RATE, **settings)
