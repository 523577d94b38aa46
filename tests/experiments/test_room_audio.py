"""Quality on real speech and rooms, and that the benchmarks run. Nothing here asserts a time."""

import runpy

import numpy as np
import pytest
import soundfile

import jaxbss
from experiments import interfaces, suite
from tests.support import gain, mismatch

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


def test_the_default_beats_the_peers_best_in_measured_rooms(data):
    scenes = list(suite.rooms(data, 2, 2, 1, seed=0))
    best = room_audio.theirs(scenes, "fastmnmf", 8192)
    assert room_audio.ours(scenes, "multiscale").gains.mean() > best.gains.mean() + 2


def test_each_method_is_as_good_as_its_twin(data, capsys):
    room_audio.main(
        ["same-settings", "--data", str(data), "--channels", "2", "--seeds", "0", "--per-room", "2"]
    )
    table = cells(capsys.readouterr().out)
    assert len(table) == 4 and all(float(row[3]) > float(row[4]) - 0.3 for row in table)


def test_panned_speech(data, capsys):
    room_audio.main(["panned", "--data", str(data), "--seeds", "0"])
    assert float(cells(capsys.readouterr().out)[0][2]) > 20


def test_the_command_separates_a_live_recording(data, cli):
    scene = next(suite.live_pairs(data))
    soundfile.write("meeting.wav", scene.mixture, suite.RATE)
    assert cli("separate", "meeting.wav", "-o", "out")[0] == 0
    sources = np.transpose([soundfile.read(f"out/source_{number}.wav")[0] for number in (1, 2)])
    assert gain(scene.references, sources) > 6


def test_one_talker_at_eight_microphones_is_kept_whole(data):
    x, rate = soundfile.read(data / "recordings" / "mcwsj_8ch_1spk" / "mix.flac")
    result = jaxbss.separate(x, "auxiva", sample_rate=rate, sources=2)
    assert mismatch(result.sources.sum(1), x[:, 0] - x[:, 0].mean()) < 1e-3


def test_benchmarks_run_on_generated_scenes(capsys):
    room_audio.main(
        ["default", "--seeds", "0", "--per-room", "1", "--seconds", "3", "--peers", "auxiva"]
    )
    assert float(cells(capsys.readouterr().out)[0][3]) > 3
    interfaces.main(["--methods", "auxiva", "--interfaces", "call", "--sizes", "2x3x16000"])
    assert cells(capsys.readouterr().out)[0][:3] == ["auxiva", "call", "2x3x16000"]
