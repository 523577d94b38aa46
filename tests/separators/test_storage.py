import json
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxbss
from jaxbss import storage
from tests.support import CONVOLUTIVE, mismatch


@pytest.fixture
def saved(scene, tmp_path):
    jaxbss.save(tmp_path / "saved", jaxbss.separate(scene.mixture, "auxiva").separator)
    return tmp_path / "saved"


def rewrite(path, header=(), **changes):
    with np.load(path) as file:
        arrays = {**file, **changes}
    arrays["header"] = json.dumps(json.loads(str(arrays["header"])) | dict(header))
    with path.open("wb") as file:
        np.savez(file, **arrays)


@pytest.mark.parametrize("method", [*CONVOLUTIVE, "picard"])
def test_round_trip(scene, tmp_path, method):
    separator = jaxbss.separate(scene.mixture, method, sample_rate=16_000).separator
    jaxbss.save(str(tmp_path / "any.name"), separator)
    loaded = jaxbss.load(tmp_path / "any.name")
    assert [path.name for path in tmp_path.iterdir()] == ["any.name"]
    assert jax.tree.structure(loaded) == jax.tree.structure(separator)
    np.testing.assert_array_equal(loaded(scene.mixture), separator(scene.mixture))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"version": 2}}, "format version 2.*Upgrade"),
        ({"header": {"format": "other"}}, "not a saved separator"),
        ({"header": {"separator": {"kind": "os.system", "fields": {}}}}, "not a saved separator"),
        ({"gains": np.array([{}], object)}, "not a saved separator"),
        ({"gains": np.eye(3)}, "do not fit together"),
        ({"gains": np.full((2, 2), np.nan)}, "gains is not finite"),
        ({"order": np.array([0, 7])}, "do not fit together"),
        ({"order": np.array([0.0, 1.0])}, "not a saved separator"),
    ],
)
def test_a_foreign_or_damaged_file_is_refused(saved, changes, message):
    rewrite(saved, **changes)
    with pytest.raises(jaxbss.InputError, match=message):
        jaxbss.load(saved)


@pytest.mark.parametrize(
    "kind",
    ["linear", "wiener", "blended", "weighted", "clustered", "adaptive", "fir", "instantaneous"],
)
def test_files_of_format_version_1_separate_as_they_did(kind):
    folder = Path(__file__).with_name("version_1")
    with np.load(folder / "signals.npz") as signals:
        assert (
            mismatch(jaxbss.load(folder / f"{kind}.npz")(signals["mixture"]), signals[kind]) < 1e-4
        )


def test_a_cut_off_missing_or_huge_file_is_named(saved, monkeypatch):
    with pytest.raises(jaxbss.InputError, match=r"Cannot read .*absent"):
        jaxbss.load(saved.with_name("absent"))
    monkeypatch.setattr(storage, "MOST_BYTES", 1000)
    with pytest.raises(jaxbss.InputError, match="more than the limit"):
        jaxbss.load(saved)
    saved.write_bytes(saved.read_bytes()[:5000])
    with pytest.raises(jaxbss.InputError, match="saved is not a saved separator"):
        jaxbss.load(saved)


def test_a_small_file_cannot_ask_for_one_array_many_times(saved):
    with np.load(saved) as file:
        tree = json.loads(str(file["header"]))["separator"]
    tree["fields"]["gains"] = [{"array": "gains"}] * 10
    rewrite(saved, {"separator": tree})
    with pytest.raises(jaxbss.InputError, match="gains is used twice"):
        jaxbss.load(saved)


def test_swapped_arguments_are_explained(saved):
    with pytest.raises(jaxbss.InputError, match=r"save\(path, result.separator\)"):
        jaxbss.save(jaxbss.load(saved), saved)
