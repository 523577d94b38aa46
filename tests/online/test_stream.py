"""The online methods, through `init` and `step`, `separate` and the command line."""

import io
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxbss
from experiments.nsica.scenes import switching
from jaxbss import InputError, scenes
from jaxbss.cli.app import main
from tests.sources import drawn
from tests.support import RATE, mismatch, room, si_sdr

RANDOM = np.random.default_rng(0)
CROSSTALK = np.array([[[1, 0, 0], [0, 0.5, -0.3]], [[0, -0.4, 0.2], [1, 0, 0]]])
MATRIX = scenes.instantaneous(drawn("laplace", "uniform", samples=16_000), [[1, 0.6], [-0.4, 1]])
DRIFT = switching("B", 0)
HEARD = DRIFT.sources * DRIFT.mixing[:, 0]
# Each method, a mixture that suits it with its references, and the dB to reach in its second half.
CASES = {
    "online-iva": (jaxbss.OnlineIVA(), room(2, 2).mixture, room(2, 2).references, 15),
    "easi": (jaxbss.EASI(), MATRIX.mixture, MATRIX.references, 20),
    "herault-jutten": (jaxbss.HeraultJutten(), MATRIX.mixture, MATRIX.references, 20),
    "sad": (
        jaxbss.SAD(taps=4),
        *(lambda s: (s.mixture, s.references))(
            scenes.convolutive(RANDOM.normal(size=(16_000, 2)), CROSSTALK)
        ),
        20,
    ),
    "nsica-smc": (jaxbss.NSICASMC(particles=50), DRIFT.x, HEARD, 12),
}
each = pytest.mark.parametrize(("method", "x", "references", "least"), CASES.values(), ids=CASES)


def aligned(method, x, state=None):
    state = state or method.init(x.shape[1])
    return method.step(state, np.r_[x, np.zeros((state.latency, x.shape[1]))])[1][state.latency :]


@each
def test_it_separates_at_any_gain(method, x, references, least):
    for factor in (1e-6, 3e4):
        found = aligned(method, factor * x)[len(x) // 2 :] / factor
        assert si_sdr(references[len(x) // 2 :], found).mean() > least
        assert mismatch(found.sum(1), x[len(x) // 2 :, 0]) < 0.2


@each
def test_cuts_and_a_save_change_nothing(method, x, references, least, tmp_path):
    state, parts = method.init(2), []
    for block in np.split(x, [0, 1, 2, 300, 513, 700]):
        state, part = method.step(state, block)
        jaxbss.save(tmp_path / "state", state)
        state = jaxbss.load(tmp_path / "state")
        parts.append(part)
    assert mismatch(np.concatenate(parts), method.step(method.init(2), x)[1]) < 1e-5


@each
def test_silence_is_survived_and_nothing_is_forgotten(method, x, references, least):
    state = method.step(method.init(2), np.zeros((50, 2)))[0]
    state, pause = method.step(method.step(state, x)[0], np.zeros((4 * len(x), 2)))
    assert np.isfinite(pause).all()
    if method.name != "nsica-smc":  # whose matrix has moved on
        assert si_sdr(references, aligned(method, x, state)).mean() > least - 1
    for awkward in (
        x[:, [0, 0]],
        x * [1, 0],
        0 * x + 1,
        x * (1 + 1e6 * (np.arange(len(x)) == 99))[:, None],
    ):
        assert np.isfinite(aligned(method, awkward)).all()


def test_one_sided_decorrelation_cancels_noise():
    scene = scenes.convolutive(
        RANDOM.normal(size=(16_000, 2)), CROSSTALK * [[[1], [1]], [[0], [1]]]
    )
    cleaned = aligned(jaxbss.SAD(taps=4, cancel=True), scene.mixture)[8000:, 0]
    assert mismatch(cleaned, scene.references[8000:, 0]) < 0.1


def test_separate_is_the_stream_without_its_latency(scene):
    result = jaxbss.separate(scene.mixture, "online-iva")
    assert si_sdr(scene.references[RATE:], result.sources[RATE:]).mean() > 15
    assert mismatch(result.images().sum(1), scene.mixture - scene.mixture.mean(0)) < 1e-3


def test_steps_can_be_scanned():
    state = jaxbss.EASI().init(2)
    found = jax.lax.scan(jaxbss.EASI.step, state, np.float32(MATRIX.mixture).reshape(-1, 100, 2))[1]
    assert mismatch(found.reshape(-1, 2), state.step(MATRIX.mixture)[1]) < 1e-3


def test_a_gradient_in_a_setting_alone_matches_a_difference():
    def power(step_size):
        state = jaxbss.EASI(step_size=step_size).init(2)
        return (state.step(MATRIX.mixture[:200])[1][:, 0] ** 2).mean()

    slope = (power(1.05e-3) - power(0.95e-3)) / 1e-4
    assert jax.grad(power)(1e-3) == pytest.approx(slope, rel=0.05)


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (np.ones((9, 3)), "has 2 channels"),
        (np.full((9, 2), np.nan), "nan at sample 0"),
        (np.full((9, 2), 1e30), "format"),
    ],
)
def test_a_bad_block_is_refused(block, message):
    with pytest.raises(InputError, match=message):
        jaxbss.EASI().init(2).step(block)


def test_the_command_pipes_samples_and_resumes(scene, tmp_path, monkeypatch, capsysbinary):
    def stream(data, *options):
        monkeypatch.setattr(
            sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data), 1001))
        )
        with pytest.raises(SystemExit) as stop:
            main(["stream", "--channels", "2", "--sample-rate", str(RATE), *map(str, options)])
        return stop.value.code, *capsysbinary.readouterr()

    data = np.round(scene.mixture * 2**15).astype("<i2").tobytes()
    code, whole, err = stream(data)
    assert code == 0 and b"2048 samples (128 ms)" in err
    found = np.frombuffer(whole, "<i2").reshape(-1, 2)[2048:]
    assert si_sdr(scene.references[RATE:], found[RATE:]).mean() > 15
    halves = [stream(half, "--state", tmp_path / "state")[1] for half in (data[:4000], data[4000:])]
    assert b"".join(halves) == whole[: len(data)]
    assert b"into a frame" in stream(data[:-1])[2]
    assert b"these options" in stream(data, "--state", tmp_path / "state", "--method", "easi")[2]


@pytest.mark.parametrize("name", CASES)
def test_a_state_of_format_version_1_goes_on_as_it_did(name):
    folder = Path(__file__).with_name("version_1")
    with np.load(folder / "signals.npz") as signals:
        found = jaxbss.load(folder / f"{name}.npz").step(signals["mixture"])[1]
        compared = 8 if name == "nsica-smc" else None  # rounding soon sends particles elsewhere
        assert mismatch(found[:compared], signals[name][:compared]) < 1e-3
