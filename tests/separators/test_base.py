import jax
import numpy as np
import pytest

import jaxbss
from tests.support import CONVOLUTIVE, gain, mismatch


@pytest.fixture(scope="module", params=CONVOLUTIVE)
def result(request, scene):
    return jaxbss.separate(scene.mixture, request.param)


def test_gives_the_sources_again(scene, result):
    assert mismatch(result.separator(scene.mixture), result.sources) < 1e-5
    assert mismatch(result.separator.images(scene.mixture), result.images()) < 1e-5
    assert np.abs(result.separator.residual(scene.mixture)).max() < 1e-4


def test_separates_new_speech_from_the_same_places_at_any_gain(scene, result):
    talkers = jaxbss.scenes.synthetic_talkers(2, len(scene.mixture), seed=9)
    later = jaxbss.scenes.convolutive(talkers, scene.filters)
    sources = result.separator(later.mixture)
    assert gain(later.references, sources) > 8
    assert mismatch(1e15 * result.separator(1e-15 * later.mixture), sources) < 1e-4


def test_linear_says_whether_superposition_holds(scene, result):
    parts = sum(result.separator(scene.images[:, source]) for source in range(2))
    assert (
        mismatch(parts, result.separator(scene.images.sum(1))) < 1e-4
    ) == result.separator.linear


@pytest.mark.parametrize("samples", [0, 1, 48_000])
def test_silence_gives_silence(result, samples):
    np.testing.assert_array_equal(result.separator(np.zeros((samples, 2))), np.zeros((samples, 2)))


def test_names_both_channel_counts(result):
    with pytest.raises(jaxbss.InputError, match=r"fitted to 2 channels.*has 3"):
        result.separator(np.ones((100, 3)))


def test_is_a_pytree_that_holds_nothing_per_frame(scene, result):
    assert (
        mismatch(jax.jit(lambda f, x: f(x))(result.separator, scene.mixture), result.sources) < 1e-5
    )
    sizes = {size for leaf in jax.tree.leaves(result.separator) for size in leaf.shape}
    assert all(
        size & (size - 1) == 0 or size % 256 == 1 or size == 3 for size in sizes
    )  # taps, bins or views
