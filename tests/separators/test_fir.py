import numpy as np
import pytest
from scipy.signal import lfilter

import jaxbss
from experiments.thesis import fits, scenes
from tests.support import mismatch

# It starts and ends in silence, so that the two-sided inverse has all that it needs.
SOURCES = np.pad(np.random.default_rng(0).normal(size=(6000, 2)), ((600, 600), (0, 0)))
SOURCES[600:-600] -= SOURCES[600:-600].mean(0)
SCENE = jaxbss.scenes.convolutive(SOURCES, scenes.TABLE_4_1)
ADJUGATE = scenes.TABLE_4_1 * [[[1], [-1]], [[-1], [1]]]


def separator(filters, delay=0):
    return jaxbss.FIRSeparator.of(np.float32(filters), np.float32(SCENE.mixture.T), delay)


def coloured(taps):
    return np.apply_along_axis(np.convolve, -1, ADJUGATE, taps)


def test_images_are_exact_though_the_determinant_is_not_minimum_phase():
    assert mismatch(separator(ADJUGATE).images(SCENE.mixture), SCENE.images) < 1e-3


def test_a_rows_own_colouring_cancels_even_with_a_zero_on_the_circle():
    assert mismatch(separator(coloured([1, -1.1, 1])).images(SCENE.mixture), SCENE.images) < 1e-3


@pytest.mark.parametrize("filters", [np.ones((2, 2, 3)), np.zeros((2, 2, 3))], ids=["same", "zero"])
def test_a_singular_system_is_not_amplified_and_still_adds_up(filters):
    images = np.asarray(separator(filters).images(SCENE.mixture))
    assert mismatch(images.sum(1), SCENE.mixture) < 1e-4
    assert images.std() < SCENE.mixture.std()


def test_outputs_are_the_filters_alone():
    late = separator(3 * ADJUGATE, delay=2)
    np.testing.assert_allclose(late.filters, 3 * ADJUGATE, atol=1e-6)
    expected = np.roll(fits.outputs(3 * ADJUGATE, SCENE.mixture), -2, 0)
    assert mismatch(late.outputs(SCENE.mixture), expected) < 1e-5


def stable_inverse(taps, signal):
    roots = np.roots(taps)
    outer = np.abs(roots) > 1
    gain = np.abs(taps[0] * roots[outer].prod())
    return lfilter([1 / gain], np.poly(np.where(outer, 1 / roots.conj(), roots)).real, signal, 0)


def test_equalising_divides_by_the_reflected_determinant_or_diagonal():
    determinant = np.eye(9)[0] - np.convolve(ADJUGATE[0, 1], ADJUGATE[1, 0])
    for filters, divisor in (ADJUGATE, determinant), (coloured([1, -2.0]), np.array([1, -2.0])):
        expected = stable_inverse(divisor, fits.outputs(filters, SCENE.mixture))
        assert mismatch(separator(filters).equalised(SCENE.mixture), expected) < 2e-3
