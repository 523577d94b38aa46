"""That the keys of audio scenes do what they say."""

import numpy as np
import pytest

from jaxbss.sweep.audio import Filters, Measured, Panned, Simulated
from tests.support import mismatch


def decibels(signals):
    return 20 * np.log10(signals.std(0))


def test_levels_and_noise():
    case = Filters(seconds=1, sources=3, microphones=3, spread_db=12, noise_db=-20).draw(0)
    np.testing.assert_allclose(decibels(case.references), [0, -6, -12], atol=1e-6)
    clean = Filters(seconds=1, sources=3, microphones=3, spread_db=12, noise_db=None).draw(0)
    assert mismatch(clean.references.sum(1), clean.mixture[:, 0]) < 1e-9
    assert mismatch(case.mixture, clean.mixture) == pytest.approx(0.1, rel=0.01)


def test_a_panned_scene_is_its_matrix_times_its_talkers():
    case = Panned(seconds=1, noise_db=None).draw(1)
    assert mismatch(case.references / case.mixing[0] @ case.mixing.T, case.mixture) < 1e-9


def test_talkers_who_take_turns_seldom_overlap():
    heard = np.abs(Panned(turns=True, sample_rate=8000).draw(0).references) > 1e-9
    assert heard.all(1).mean() < 0.2 < heard.mean(0).min()


def test_a_longer_reverberation_keeps_the_places():
    pytest.importorskip("pyroomacoustics")
    dry, live = (Simulated(seconds=0.5, t60=t60).draw(0).truth.filters for t60 in (0.15, 0.25))
    assert live.shape[-1] > dry.shape[-1]
    np.testing.assert_array_equal(*(np.abs(f[..., :150]).argmax(-1) for f in (dry, live)))


def test_real_talkers_music_and_noise_at_another_rate(data):
    places = {name: data / name for name in ("music", "noise")}
    kind = Measured(
        talkers=data / "speech",
        responses=data / "rir",
        sample_rate=8000,
        microphones=4,
        noise_db=-10,
        **places,
    )
    case = kind.draw(0)
    assert case.mixture.shape == (64_000, 4)
    assert 0.15 < mismatch(case.mixture[:, 0], case.references.sum(1)) < 0.6
