"""What the default chooses from the data."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbss
from jaxbss import InputError, SeparationWarning, scenes
from jaxbss.dsp.observations import Support
from jaxbss.dsp.talkers import count_talkers
from jaxbss.solvers import alignment
from jaxbss.sweep.audio import Filters, Measured
from tests.support import RATE, SAMPLES, gain, mismatch, room, si_sdr


def test_short_filters_get_the_short_window_and_30_db():
    scene = Filters(seconds=SAMPLES / RATE, noise_db=-50).draw(0)
    result = jaxbss.separate(scene.mixture, "multiscale")
    assert result.separator.weights[1] > 0.5 and result.quality > 15
    assert si_sdr(scene.references, result.sources).mean() > 30


def test_more_talkers_than_microphones_also_from_a_saved_separator(tmp_path):
    scene = room(3, 2)
    result = jaxbss.separate(scene.mixture, "multiscale", sources=3)
    assert gain(scene.references, result.sources) > 8
    assert mismatch(result.images().sum(1), scene.mixture - scene.mixture.mean(0)) < 1e-3
    jaxbss.save(tmp_path / "saved", result.separator)
    assert (
        mismatch(jaxbss.load(tmp_path / "saved")(1e6 * scene.mixture), 1e6 * result.sources) < 1e-3
    )
    assert not result.separator(0 * scene.mixture).any()


def test_the_linear_setting_is_linear(scene):
    result = jaxbss.separate(scene.mixture, "multiscale", linear=True)
    parts = [result.separator(image) for image in scene.images.swapaxes(0, 1)]
    assert result.separator.linear and gain(scene.references, result.sources) > 20
    assert mismatch(sum(parts), result.separator(scene.images.sum(1))) < 1e-4
    with pytest.raises(InputError, match="Leave linear out"):
        jaxbss.separate(scene.mixture, "multiscale", linear=True, sources=3)


def test_a_failure_is_noticed():
    random = np.random.default_rng(0)
    filters = random.normal(size=(2, 6, 16_000)) * np.exp(-np.arange(16_000) / 4000)
    crowd = scenes.convolutive(scenes.synthetic_talkers(6, SAMPLES), filters)
    with pytest.warns(SeparationWarning, match="poorly separated"):
        jaxbss.separate(crowd.mixture, "multiscale", sources=3)


@pytest.mark.parametrize(("talkers", "channels"), [(2, 3), (3, 3), (2, 6)])
def test_talkers_are_counted(talkers, channels):
    x = room(talkers, channels).mixture
    assert count_talkers((x / x.std(0)).T, len(x), RATE) == talkers


def test_spare_microphones_give_no_spare_sources():
    assert jaxbss.separate(room(2, 3).mixture, "ilrma").sources.shape[1] == 2


def test_the_count_in_a_measured_room(data):
    def count(talkers, seed):
        places = {"talkers": data / "speech", "responses": data / "rir"}
        x = Measured(sources=talkers, microphones=4, **places).draw(seed).mixture
        return count_talkers(np.float32(x / x.std(0)).T, len(x), RATE)

    errors = np.array(
        [count(talkers, seed) - talkers for talkers in (2, 3, 4) for seed in range(10)]
    )
    assert (errors == 0).mean() >= 0.9 and (errors < 0).sum() <= 1


def test_shuffled_bins_and_a_swapped_range_are_put_back():
    random = np.random.default_rng(0)
    powers = random.gamma(0.5, size=(3, 96)) * random.gamma(2, size=(257, 3, 96))
    shuffle = np.tile(np.arange(3), (257, 1))
    shuffle[20:90] = [2, 0, 1]
    shuffle[::3] = random.permuted(shuffle[::3], axis=1)
    shares = np.take_along_axis(powers / powers.sum(1, keepdims=True), shuffle[..., None], 1)
    support = Support(bins=jnp.full(257, 1 / 257), frames=jnp.full(96, 1 / 96))
    found = np.take_along_axis(
        shuffle, np.asarray(jax.jit(alignment.order)(jnp.float32(shares), support)), 1
    )
    assert (found == found[0]).all()


def test_a_window_far_too_long_for_dry_talkers_does_not_spoil_the_blend():
    scene = room(2, 2)
    usual, long = (jaxbss.separate(scene.mixture, "multiscale", window=w) for w in (None, 12_288))
    assert gain(scene.references, long.sources) > gain(scene.references, usual.sources) - 6
