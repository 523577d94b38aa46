"""Recordings that are fitted in excerpts and written in blocks."""

import functools
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import jaxbss
from jaxbss import InputError, scenes
from jaxbss.cli import long_audio, long_tables, separating
from jaxbss.io import tables
from jaxbss.long import blocks
from jaxbss.long.tracking import Tracker
from tests.sources import mixed, varied
from tests.support import mismatch, room, si_sdr

RATE, SECONDS = 8000, 64
MOVE = SECONDS * RATE // 2
TIMES = np.arange(SECONDS * RATE) / RATE


@functools.cache
def images(channels):
    """Two talkers, the second of them also from a third place."""
    talkers = scenes.synthetic_talkers(2, len(TIMES), RATE)[:, [0, 1, 1]]
    return scenes.convolutive(talkers, room(3, channels).filters).images


def heard(gains, channels=2):
    """The mixture, and the talkers' references, with each place's gain over time."""
    parts = images(channels) * np.transpose(np.broadcast_arrays(TIMES, *gains)[1:])[..., None]
    noise = 1e-3 * parts.std() * np.random.default_rng(0).normal(size=parts[:, 0].shape)
    return parts.sum(1) + noise, np.c_[parts[:, 0, 0], parts[:, 1:, 0].sum(1)]


MOVING = 1, TIMES < SECONDS / 2, TIMES >= SECONDS / 2


@pytest.mark.parametrize(
    ("gains", "channels", "plan"),
    [
        ((1, 1, 0), 2, ([], None)),
        ((TIMES < 30, TIMES > 34, 0), 2, ([], None)),
        (MOVING, 2, ([MOVE], None)),
        (MOVING, 4, ([MOVE], 2)),
        ((1, np.abs(TIMES - 32) > 12, np.abs(TIMES - 32) < 12), 4, ([], 3)),
    ],
    ids=["still", "in turn", "move", "move with spare microphones", "a third between"],
)
def test_only_a_move_cuts_the_recording(gains, channels, plan):
    cuts, count = Tracker.of(heard(gains, channels)[0], RATE, [], None).plan(None)
    assert (cuts[1:-1], count) == plan


def test_the_default_follows_a_talker_who_moves():
    x, references = heard(MOVING)
    result = jaxbss.separate(x, sample_rate=RATE)
    assert si_sdr(references, result.sources).min() > 20
    with pytest.raises(InputError, match="talkers moved"):
        result.separator(x)


def read_sources(folder):
    return np.transpose([soundfile.read(f"{folder}/source_{number}.wav")[0] for number in (1, 2)])


def test_a_talker_who_is_mostly_silent_keeps_one_file_and_a_masked_burst_is_not_fitted(cli):
    x, references = heard((1, np.abs(TIMES - 30) > 24, 0))
    x[20 * RATE : 24 * RATE] += np.random.default_rng(1).normal(size=(4 * RATE, 2)) * x.std()
    soundfile.write("long.flac", 0.9 * x / np.abs(x).max(), RATE)
    options = "--method", "auxiva", "--mask", "20:24", "--exclude", "1", "--report"
    assert cli("separate", "long.flac", "-o", "out", *options)[0] == 0
    sources, kept = read_sources("out"), np.abs(TIMES - 22) > 3
    assert si_sdr(references[kept], sources[kept]).min() > 15
    assert mismatch(soundfile.read("out/cleaned.wav")[0][:, 0], sources[:, 1]) < 0.02
    assert cli("apply", "out/separator.npz", "long.flac", "-o", "again")[0] == 0
    assert mismatch(read_sources("again"), sources) < 1e-5
    whole = jaxbss.load("out/separator.npz")(soundfile.read("long.flac")[0])
    assert np.abs(sources - whole)[RATE:-RATE].max() < 2e-3  # so no join clicks


def test_a_failure_midway_leaves_no_file(cli, monkeypatch):
    def failing(*given):
        yield next(blocks.rendered(*given))
        raise OSError("The disk is full.")

    soundfile.write("long.wav", heard((1, 1, 0))[0], RATE, "FLOAT")
    monkeypatch.setattr(long_audio, "rendered", failing)
    assert cli("separate", "long.wav", "-o", "out", "--method", "auxiva")[0] == 1
    assert not list(Path("out").iterdir())
    assert "mask leaves no" in cli("separate", "long.wav", "-o", "out", "--mask", "0:")[2]


@pytest.mark.parametrize("cuts", [[], [1], [MOVE, MOVE + 5], [len(TIMES) - 3]])
def test_blocks_put_the_recording_together_again(cuts):
    x, edges = np.c_[TIMES, -TIMES], [0, *cuts, len(TIMES)]
    spans = [(start, stop, np.negative) for start, stop in itertools.pairwise(edges)]
    np.testing.assert_array_equal(np.concatenate(list(blocks.rendered(x, RATE, spans))), -x)


@pytest.mark.parametrize("suffix", ["csv", "npy"])
def test_a_large_table_goes_through_in_blocks(cli, monkeypatch, suffix):
    sources = varied()
    np.save("large.npy", np.c_[np.arange(len(sources)), mixed(sources)])
    monkeypatch.setattr(separating, "_MOST_HELD", 1000)
    for name, value in {"_EXCERPT": 16_000, "_BLOCK": 8192}.items():
        monkeypatch.setattr(long_tables, name, value)
    monkeypatch.setattr(tables, "MOST_BYTES", 1e9 if suffix == "csv" else 1000)
    assert cli("separate", "large.npy", "-o", "out", "--exclude", "1,2,3")[0] == 0
    load = np.load if suffix == "npy" else lambda path: pd.read_csv(path).to_numpy()
    assert si_sdr(sources, load(f"out/sources.{suffix}")).min() > 25
    cleaned = load(f"out/cleaned.{suffix}")
    assert (cleaned[:, 0] == np.arange(len(sources))).all() and cleaned[:, 1:].std(0).max() < 1e-4
