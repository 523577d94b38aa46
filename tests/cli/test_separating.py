import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import jaxbss
from jaxbss.cli import separating
from jaxbss.io import audio
from tests.support import RATE, gain, mismatch

QUICK = ("separate", "in.wav", "-o", "out", "--method", "auxiva")


@pytest.fixture(autouse=True)
def recording(scene, tmp_path):
    soundfile.write(tmp_path / "in.wav", scene.mixture, RATE, "FLOAT")


def sources(folder="out"):
    return audio.read_together(sorted(Path(folder).glob("source_*.wav"))).samples


def contents(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_separate_matches_python_and_apply_matches_both(cli, scene):
    code, out, err = cli("separate", "in.wav", "-o", "out")
    assert (code, err) == (0, "")
    assert [Path(line).name for line in out.split()] == [
        "source_1.wav",
        "source_2.wav",
        "separator.npz",
    ]
    assert soundfile.info("out/source_1.wav").samplerate == RATE
    assert mismatch(sources(), jaxbss.separate(scene.mixture, sample_rate=RATE).sources) < 2e-3
    assert cli("apply", "out/separator.npz", "in.wav", "-o", "again")[0] == 0
    assert mismatch(sources("again"), sources()) < 1e-5


def test_one_file_per_microphone_with_settings(cli, scene):
    for name, channel in zip(("a.wav", "b.wav"), 100 * scene.mixture.T, strict=True):
        soundfile.write(name, channel, RATE, "FLOAT")
    settings = ("--set", "tolerance=1e-3", "--set", "reference=1", "--set", "model=gauss")
    assert cli("separate", "a.wav", "b.wav", *QUICK[2:], *settings)[0] == 0
    assert gain(scene.images[:, :, 1], sources()) > 10 and np.abs(sources()).max() > 1


def test_what_fewer_sources_leave_is_written(cli, scene):
    assert cli(*QUICK, "--sources", 1)[0] == 0
    total = sources()[:, 0] + soundfile.read("out/residual.wav")[0]
    assert mismatch(total, scene.mixture[:, 0] - scene.mixture[:, 0].mean()) < 1e-5


def test_a_talker_who_does_not_reach_the_reference_is_not_lost(cli, scene):
    soundfile.write("in.wav", scene.references, RATE, "FLOAT")
    code, _, err = cli("separate", "in.wav", "-o", "out")
    assert code == 0 and "Source 2 barely reaches channel 0" in err
    assert mismatch(sources(), scene.references) < 0.15


def test_a_warning_is_one_line_on_stderr(cli, scene):
    soundfile.write("in.wav", np.insert(scene.mixture, 0, 0, axis=1), RATE, "FLOAT")
    code, _, err = cli(*QUICK)
    assert code == 0 and gain(scene.references, sources()) > 10
    assert err == "Warning: The data has rank 2, not 3: channel 0 is silent (counting from 0).\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("separate absent.wav -o out", "Cannot read absent.wav"),
        ("separate mono.wav -o out", "nothing to separate: the input is mono"),
        (
            "separate mono.wav short.wav -o out",
            "length: mono.wav has 48000 samples and short.wav has 1",
        ),
        ("separate mono.wav slow.wav -o out", "rate: mono.wav has 16000 Hz and slow.wav has 8000"),
        ("separate short.wav short.wav -o out", "too short"),
        ("separate in.wav -o in.wav/out", "in.wav is a file"),
        ("separate in.wav -o out --method ilmra", "Did you mean 'ilrma'"),
        ("separate in.wav -o out --set widow=4", "Did you mean 'window'"),
        ("separate in.wav -o out --set window", "KEY=VALUE"),
        ("separate in.wav -o out --set bases=1 --set bases=2", "each key once"),
        ("separate in.wav -o out --set bases=inf", "bases must be"),
        ("separate in.wav -o out --sources 0", "sources must be"),
        ("apply in.wav in.wav -o out", "in.wav is not a saved separator"),
        ("apply saved.npz mono.wav -o out", "fitted to 2 channels.*has 1"),
        ("apply saved.npz slow.wav slow.wav -o out", "fitted at 16000 Hz.*8000 Hz"),
        ("methods nope", "Unknown method"),
    ],
)
def test_a_mistake_is_one_message_and_writes_nothing(cli, scene, arguments, message):
    soundfile.write("mono.wav", scene.mixture[:, 0], RATE)
    soundfile.write("short.wav", scene.mixture[:1, 1], RATE)
    soundfile.write("slow.wav", scene.mixture[:, 1], 8000)
    jaxbss.save("saved.npz", jaxbss.separate(scene.mixture, "auxiva", sample_rate=RATE).separator)
    code, out, err = cli(*arguments.split())
    assert (code, out) == (1, "") and re.fullmatch(f"Error: .*{message}.*\n", err)
    assert not Path("out").exists()


def test_earlier_results_go_only_with_force_and_other_files_stay(cli):
    Path("out").mkdir()
    for name in ("source_3.wav", "notes.txt"):
        Path("out", name).write_text("earlier")
    code, _, err = cli(*QUICK)
    assert code == 1 and "already has source_3.wav" in err and len(contents()) == 2
    assert cli(*QUICK, "--force")[0] == 0
    assert set(contents()) == {"notes.txt", "source_1.wav", "source_2.wav", "separator.npz"}


def test_an_input_is_never_replaced(cli):
    Path("in.wav").rename("source_1.wav")
    code, _, err = cli("separate", "source_1.wav", "-o", ".", "--force")
    assert code == 1 and "is an input" in err


def test_ctrl_c_while_writing_leaves_earlier_results_intact(cli, monkeypatch):
    cli(*QUICK)
    before = contents()
    monkeypatch.setattr(separating.storage, "save", lambda *_: signal.raise_signal(signal.SIGINT))
    assert cli(*QUICK, "--force", "--set", "reference=1")[0] != 0
    assert contents() == before


@pytest.mark.skipif(os.name != "posix", reason="POSIX signals")
def test_ctrl_c_ends_a_long_fit(tmp_path):
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from jaxbss.cli.app import main; main()"
    )
    endless = ("--set", "iterations=100000", "--set", "tolerance=0")
    environment = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}
    command = [sys.executable, "-c", script, *QUICK, *endless]
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, env=environment
    ) as process:
        drawn = b""
        while b"Separating" not in drawn and process.poll() is None:
            drawn += process.stderr.read1()
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
def test_a_full_disk_leaves_earlier_results_intact(cli):
    cli(*QUICK)
    before = contents()
    script = (
        "import resource; from jaxbss.cli.app import main\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)); main()"
    )
    command = [sys.executable, "-c", script, *QUICK, "--force"]
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 1 and "Is the disk full?" in done.stderr
    assert "Traceback" not in done.stderr and contents() == before


def test_long_work_draws_a_bar_in_a_terminal(cli, monkeypatch):
    monkeypatch.setattr("jaxbss.cli.fitting.SHORT", 1000)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    code, out, err = cli(*QUICK)
    assert code == 0 and "Separating" in err and "99%" in err and "Separating" not in out


def test_demo_prints_the_gain_that_its_files_have(cli):
    code, out, _ = cli("demo")
    bundled = Path(separating.__file__).with_name("demo")
    measured = gain(soundfile.read(bundled / "references.flac")[0], sources("jaxbss-demo"))
    assert code == 0 and "synthetic" in out and measured > 15
    assert float(re.search(r"Gain: (\S+) dB", out)[1]) == pytest.approx(measured, abs=0.1)
    assert sum(path.stat().st_size for path in bundled.iterdir()) < 1e6
