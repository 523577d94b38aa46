import numpy as np
import pytest

import jaxbss
from tests.sources import LENGTH, drawn
from tests.support import mismatch

mne = pytest.importorskip("mne")
mne.set_log_level("ERROR")
RATE, NAMES = 100, ["Fp1", "Fp2", "Fz", "Cz", "Pz", "Oz"]
BLINKS = 2e-4 * np.convolve(np.arange(LENGTH) % 347 == 99, np.hanning(25), "same")
PATTERN = np.array([1, 0.9, 0.4, 0.2, 0.1, 0.05])
BRAIN = 1e-5 * drawn(*["laplace"] * 4) @ np.random.default_rng(0).normal(size=(4, 6))
NOISE = 3e-7 * np.random.default_rng(1).normal(size=(LENGTH, 8))


@pytest.fixture
def raw():
    eeg = BRAIN + np.outer(BLINKS, PATTERN) + 1e-3
    x = np.c_[eeg, BLINKS, np.ones(LENGTH)] + NOISE
    x[500:600] += 1e4 * NOISE[:100]
    info = mne.create_info([*NAMES, "EOG", "loose"], RATE, ["eeg"] * 6 + ["eog", "eeg"])
    info["bads"] = ["loose"]
    return mne.io.RawArray(x.T, info).set_annotations(mne.Annotations(5, 1, "BAD_movement"))


def test_mne_finds_and_drops_the_blinks(raw, tmp_path):
    before = raw.get_data()
    jaxbss.interop.fit_mne(raw, sources=5).save(tmp_path / "fit-ica.fif")
    ica = mne.preprocessing.read_ica(tmp_path / "fit-ica.fif")
    ica.exclude, _ = ica.find_bads_eog(raw, measure="correlation", threshold=0.8)
    assert ica.ch_names == NAMES and len(ica.exclude) == 1 and ica.method == "picard"
    after = ica.apply(raw.copy()).get_data()
    left = after[:6, 600:].T - BRAIN[600:]
    assert left.std(0).max() < 0.05 * BLINKS.std()
    np.testing.assert_array_equal([after[6:], raw.get_data()[6:]], [before[6:]] * 2)
    np.testing.assert_array_equal(raw.get_data(), before)


def test_the_export_does_what_the_separator_does(raw):
    raw.pick(NAMES).crop(6).apply_function(lambda row: 1e3 * row, picks="Oz")
    x = raw.get_data().T
    result = jaxbss.separate(x, "picard", sources=5)
    ica = jaxbss.interop.to_mne(result.separator, raw)
    assert mismatch(ica.get_sources(raw).get_data().T, result.sources) < 1e-3
    removed = (x - ica.apply(raw.copy(), exclude=[0, 2]).get_data().T) / x.std(0)
    assert mismatch(removed, result.images()[:, [0, 2]].sum(1) / x.std(0)) < 1e-3
    with pytest.raises(jaxbss.InputError, match="6 channels, but the recording has 5"):
        jaxbss.interop.to_mne(result.separator, raw.copy().pick(NAMES[:5]))
    with pytest.raises(jaxbss.InputError, match="not to microvolts"):
        jaxbss.interop.to_mne(jaxbss.separate(1e6 * x, "picard", sources=5).separator, raw)


def test_a_step_between_two_runs_is_not_taken_for_a_source(raw):
    first, second = raw.copy().crop(0, 40, include_tmax=False), raw.copy().crop(40)
    second.apply_function(lambda row: row + 5e-3, picks=["Fz", "Oz"])
    joined, whole = (
        jaxbss.interop.fit_mne(r, sources=5) for r in (mne.concatenate_raws([first, second]), raw)
    )
    assert mismatch(joined.get_components(), whole.get_components()) < 0.02


def test_messages_name_the_channel(raw):
    raw.info["bads"] = ["Fp1", "loose"]
    raw.apply_function(lambda row: 0 * row, picks="Cz")
    with pytest.warns(jaxbss.SeparationWarning, match="channel 'Cz' is silent"):
        jaxbss.interop.fit_mne(raw)
    raw.apply_function(lambda row: np.where(np.arange(LENGTH) == 250, np.nan, row), picks="Pz")
    with pytest.raises(jaxbss.InputError, match=r"Pz is not finite at 2\.5 s"):
        jaxbss.interop.fit_mne(raw)


def test_real_average_referenced_float32_eeg_loses_its_blinks(data):
    x = np.load(data / "biomed" / "eeg_eeglab_32ch_128hz.npy")
    x -= x.mean(1, keepdims=True)
    raw = mne.io.RawArray(1e-6 * x.T, mne.create_info(32, 128, "eeg"))
    with pytest.warns(jaxbss.SeparationWarning, match="rank 31, not 32"):
        ica = jaxbss.interop.fit_mne(raw)
    ica.exclude = [int(np.argmax(np.abs(ica.get_components()[0])))]  # the strongest at FPz
    before, after = (
        part.filter(1, None).get_data() for part in (raw.copy(), ica.apply(raw.copy()))
    )
    assert np.abs(after[0]).max() < np.abs(before[0]).max() / 4
    assert np.corrcoef(before[30], after[30])[0, 1] > 0.95  # Oz
    assert np.abs(after.sum(0)).max() < 1e-8


def test_epochs_are_fitted_without_their_triggers_and_bad_channels(raw):
    raw.set_channel_types({"EOG": "stim"}, on_unit_change="ignore")
    epochs = mne.make_fixed_length_epochs(raw, 4)
    ica = jaxbss.interop.fit_mne(epochs, sources=0.9999)
    assert ica.ch_names == NAMES and ica.n_components_ == 5
    assert np.corrcoef(ica.get_sources(raw).get_data()[0, 600:], BLINKS[600:])[0, 1] > 0.99
    with pytest.raises(jaxbss.InputError, match="Leave out EOG"):
        jaxbss.interop.fit_mne(raw, picks="all")
    with pytest.raises(jaxbss.InputError, match="fit_mne"):
        jaxbss.separate(raw, "picard")


def test_a_channel_marked_bad_after_an_average_reference(raw):
    raw.crop(6).set_eeg_reference(projection=True).apply_proj().info["bads"] += ["Oz"]
    with pytest.warns(jaxbss.SeparationWarning, match="rank 4, not 5"):
        sources = jaxbss.interop.fit_mne(raw, highpass=None).get_sources(raw).get_data()
    assert mismatch(np.cov(sources), np.eye(4)) < 0.01
