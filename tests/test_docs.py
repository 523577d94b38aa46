"""Run the examples in the README and the docs."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import soundfile

import jaxbss
from experiments.nsica import scenes
from tests.sources import mixed, varied
from tests.support import RATE

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    return [
        line
        for block in blocks(page, "sh")
        for line in block.splitlines()
        if line.startswith("jaxbss ")
    ]


@pytest.fixture(autouse=True)
def recordings(scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"meeting": scene.mixture, "later": scene.mixture}
    files |= zip(("left", "right"), scene.mixture.T, strict=True)
    files |= zip(("alice", "bob"), scene.references.T, strict=True)
    for name, samples in files.items():
        soundfile.write(f"{name}.wav", samples, RATE)
    for page in PAGES:
        named = r'^```\w+ title="(.*?)"\n(.*?)^```'
        for name, text in re.findall(named, page.read_text("utf-8"), re.DOTALL | re.MULTILINE):
            Path(name).write_text(text, "utf-8")
    np.savetxt("drifting.csv", scenes.switching("B", 0, 300).x, delimiter=",")
    eeg = mixed(varied())
    np.save("eeg.npy", eeg)
    timed = np.c_[np.arange(len(eeg)) / 250, eeg]
    np.savetxt("eeg.csv", timed, "%.6g", ",", header="time,Fz,Cz,Pz", comments="")


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples(page):
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert names["result"].status is jaxbss.Status.OK if "result" in names else names["rows"].size


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda p: p.name)
def test_commands(cli, page):
    for command in commands(page):
        if "--t60" in command:
            pytest.importorskip("pyroomacoustics")
        words = shlex.split(command, comments=True)[1:]
        code, out, err = cli(
            *(p for w in words for p in (sorted(Path().glob(w)) if "*" in w else [w]))
        )
        assert code == 0 and out and "Warning" not in err, command


def test_the_pages_name_every_method_and_setting():
    def first_cells(*pages):
        text = "".join((ROOT / "docs" / f"{page}.md").read_text("utf-8") for page in pages)
        return " ".join(re.findall(r"^\| (`.*?) \|", text, re.MULTILINE))

    settings = first_cells(
        "methods", "decorrelation", "deconvolution", "instantaneous", "nsica", "long"
    )
    for name, method in jaxbss.METHODS.items():
        assert f"`{name}`" in first_cells("methods")
        assert all(f"`{setting}`" in settings for setting in method.settings())
