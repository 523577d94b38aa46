"""Quality on real speech and rooms, and that the benchmarks run. Nothing here asserts a time."""

import runpy

import numpy as np
import pytest
import soundfile

import jaxbss
from experiments import suite
from tests.support import CONFIGS, gain, mismatch

pytest.importorskip("pyroomacoustics")
from experiments import room_audio


def cells(output):
    return [line.strip("| ").split(" | ") for line in output.strip().splitlines()[2:]]


def test_the_suite_draws_the_reference_scenes(data):
    definition = data.parent / "bench" / "scenes.py"
    if not definition.exists():
        pytest.skip("no reference definition beside the data")
    reference = runpy.run_path(str(definition))
    pairs = zip(
        suite.rooms(data, 2, 2, 2, seed=5), reference["scenes"](2, 2, 2, seed=5), strict=True
    )
    for ours, theirs in pairs:
        assert mismatch(ours.mixture, theirs.mixture) < 1e-5
        expected = reference["improvement"](theirs, theirs.mixture)
        assert suite.improvement(ours, theirs.mixture) == pytest.approx(expected, abs=1e-3)


@pytest.fixture
def real(data, monkeypatch):
    monkeypatch.setenv("JAXBSS_DATA", str(data))


def test_the_default_beats_the_peers_best_in_measured_rooms(real, tmp_path, capsys):
    changes = ["methods.1.algorithm=fastmnmf", "methods.1.window=8192", "seeds.count=3"]
    room_audio.main(["-o", str(tmp_path), "--classes", "2x2", "--set", *changes])
    assert float(cells(capsys.readouterr().out)[0][5]) > 3


def test_each_method_is_as_good_as_its_twin(real, tmp_path):
    overrides = ["scenes.paired={sources: [2]}", "scenes.seconds=5", "seeds.count=6", "figures=[]"]
    sweep = jaxbss.sweep.Sweep(CONFIGS / "same-settings.yaml", overrides, ["experiments"])
    ours, theirs = sweep.run(tmp_path).summary["si_sdr"].to_numpy().reshape(2, 4)
    assert (ours > theirs - 0.3).all()


def test_the_command_separates_a_live_recording(data, cli):
    scene = next(suite.live_pairs(data))
    soundfile.write("meeting.wav", scene.mixture, suite.RATE)
    assert cli("separate", "meeting.wav", "-o", "out")[0] == 0
    sources = np.transpose([soundfile.read(f"out/source_{number}.wav")[0] for number in (1, 2)])
    assert gain(scene.references, sources) > 6


def test_one_talker_at_eight_microphones_is_kept_whole(data):
    x, rate = soundfile.read(data / "recordings" / "mcwsj_8ch_1spk" / "mix.flac")
    result = jaxbss.separate(x, "auxiva", sample_rate=rate, iterations=5, tolerance=0)
    kept = result.sources.sum(1) + result.residual()[:, 0]
    assert result.sources.shape[1] <= 2 and mismatch(kept, x[:, 0] - x[:, 0].mean()) < 1e-3
