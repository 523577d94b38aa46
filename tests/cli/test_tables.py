"""The commands on tables, and instantaneous methods on audio."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import jaxbss
from tests.sources import LENGTH, MIXING, amari, drawn, mixed, varied
from tests.support import mismatch, si_sdr

SOURCES, NAMES = varied(), ["Fz", "<b>$\\Cz$", "=Pz"]
X = mixed(SOURCES) + np.array([1e7, 0, -5])
FIT = ("separate", "in.csv", "-o", "out")


def save(path, x):
    frame = pd.DataFrame(x, columns=NAMES).assign(state="rest")
    frame.insert(0, "time", np.arange(LENGTH) / 250)
    frame.to_csv(path, index=False)
    return frame


@pytest.fixture(autouse=True)
def table(tmp_path):
    return save(tmp_path / "in.csv", X)


def test_separate_matches_python_and_reports_what_it_left_out(cli):
    code, out, err = cli(*FIT, "--report")
    assert code == 0 and "'time' (time or an index) and 'state' (not a sensor)" in err
    assert [Path(line).name for line in out.split()] == [
        "sources.csv",
        "mixing.csv",
        "separator.npz",
        "report.html",
    ]
    sources, expected = pd.read_csv("out/sources.csv"), jaxbss.separate(X, "picard")
    assert list(sources) == ["source_1", "source_2", "source_3"]
    assert mismatch(sources, expected.sources) < 1e-4
    mixing = pd.read_csv("out/mixing.csv", index_col="channel")
    assert mismatch(mixing, expected.separator.mixing) < 1e-4 and mixing.index[2] == "'=Pz"
    page = Path("out/report.html").read_text("utf-8")
    assert page.count("data:image/png") == 3 and "&lt;b&gt;$" in page and "<b>$" not in page


def test_apply_finds_the_columns_by_name_and_keeps_the_rest(cli, table):
    cli(*FIT)
    table.iloc[:, ::-1].to_csv("later.tsv", sep="\t", index=False)
    assert cli("apply", "out/separator.npz", "later.tsv", "-o", "again", "--exclude", "1,3")[0] == 0
    assert mismatch(pd.read_csv("again/sources.csv"), pd.read_csv("out/sources.csv")) < 1e-5
    cleaned, kept = pd.read_csv("again/cleaned.csv"), jaxbss.separate(X, "picard").images()[:, 1]
    assert cleaned[["state", "time"]].equals(table[["state", "time"]])
    assert mismatch(cleaned.iloc[:, 3:0:-1] - X.mean(0), kept) < 1e-4


def test_drift_and_a_bad_stretch_are_kept_out_of_the_fit_but_not_out_of_the_result(cli):
    x = X + 50 * np.sin(np.outer(np.arange(LENGTH) / 250, [0.3, 0.5, 0.7]))
    x[1000:1100] += 1e4 * drawn("gaussian", "gaussian", "gaussian")[:100]
    save("in.csv", x)
    options = "--sample-rate 250 --highpass 1 --mask 4:4.4 --exclude 2"
    assert cli(*FIT, *options.split())[0] == 0
    separator = jaxbss.load("out/separator.npz")
    assert amari(separator.unmixing) < 0.02
    assert mismatch(pd.read_csv("out/sources.csv"), separator(x)) < 1e-5
    change = (x - pd.read_csv("out/cleaned.csv").iloc[:, 1:4].to_numpy())[1100:]
    assert (
        mismatch(change, separator.images(x)[1100:, 1]) < 1e-4 and np.abs(change.mean(0)).max() < 20
    )


def test_counted_sources_leave_a_residual(cli):
    noise = 0.1 * np.random.default_rng(0).normal(size=(LENGTH, 6))
    np.save("in.npy", x := SOURCES @ np.r_[MIXING, MIXING.T].T + noise)
    assert cli("separate", "in.npy", "-o", "out", "--sources", "auto", "--method", "amuse")[0] == 0
    sources, mixing, residual = (
        pd.read_csv(f"out/{name}.csv") for name in ("sources", "mixing", "residual")
    )
    assert sources.shape == (LENGTH, 3)
    assert (
        mismatch(sources.to_numpy() @ mixing.iloc[:, 1:].T.to_numpy() + residual, x - x.mean(0))
        < 1e-5
    )


def test_warnings_number_sources_as_the_files_do(cli):
    save("in.csv", mixed(drawn("gaussian", "laplace", "gaussian") * [1, 5, 1]))
    assert "sources 2 and 3 (counting from 1)" in cli(*FIT)[2]


def test_panned_audio_is_written_at_its_own_level(cli):
    soundfile.write("in.wav", 0.01 * mixed(SOURCES), 16_000, "FLOAT")
    assert (
        cli(
            "separate",
            "in.wav",
            "-o",
            "out",
            "--method",
            "picard",
            "--set",
            "orthogonal=false",
            "--exclude",
            1,
        )[0]
        == 0
    )
    written = np.transpose([soundfile.read(f"out/source_{number}.wav")[0] for number in (1, 2, 3)])
    assert si_sdr(SOURCES, written).min() > 25 and np.abs(written).max() < 0.3
    assert soundfile.read("out/cleaned.wav")[0].shape == (LENGTH, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--highpass 1", "needs the table's rate"),
        ("--sample-rate 250 --highpass 200", "under half the rate"),
        ("--sample-rate 250 --mask 4-5", "FROM:TO"),
        ("--sample-rate 250 --mask 40:50", "covers none"),
        ("--exclude 0", "from 1"),
        ("--exclude 4", "from 1 to 3, not 4"),
        ("--columns Fz", "it takes two columns"),
        ("--columns Fz,state", "'rest'"),
        ("--sources many", "sources must be"),
        ("in.csv", "Give one table"),
    ],
)
def test_mistakes_give_one_message_and_no_files(cli, options, message):
    code, out, err = cli(*FIT, *options.split())
    assert (code, out) == (1, "") and message in err and not Path("out").exists()


def test_the_default_finds_the_foetal_heartbeat(cli, data):
    assert cli("separate", data / "biomed" / "foetal_ecg.dat", "-o", "out")[0] == 0
    mixture = np.loadtxt(data / "biomed" / "foetal_ecg.dat")[:, 1:]

    def rhythm(signal):
        """How well its energy repeats at a foetus's 125 to 145 beats a minute."""
        energy = np.convolve((signal - signal.mean()) ** 2, np.ones(7), "same")
        return max(np.corrcoef(energy[:-lag], energy[lag:])[0, 1] for lag in range(103, 120))

    assert max(map(rhythm, pd.read_csv("out/sources.csv").to_numpy().T)) > 0.7
    assert max(map(rhythm, mixture.T)) < 0.2
