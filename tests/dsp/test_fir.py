import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter

from jaxbss.dsp import fir
from jaxbss.dsp.prediction import levinson
from tests.support import mismatch

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(("taps", "size", "first"), [(5, 32, 0), (9, 30, -4), (100, 256, -30)])
def test_a_response_is_the_dft_and_inverts(taps, size, first):
    filters = np.float32(RANDOM.normal(size=(2, taps)))
    waves = np.exp(-2j * np.pi * np.outer(first + np.arange(taps), np.fft.rfftfreq(size)))
    spectra = fir.response(filters, size, first)
    assert mismatch(spectra, filters @ waves) < 1e-5
    assert mismatch(fir.lags_of(spectra, first, taps), filters) < 1e-5


@pytest.mark.parametrize(("samples", "taps", "delay"), [(1, 7, 3), (500, 1, 0), (9001, 70, 20)])
def test_convolution_is_linear_not_circular(samples, taps, delay):
    filters, x = RANDOM.normal(size=(3, 2, taps)), RANDOM.normal(size=(2, samples))
    expected = [sum(map(np.convolve, row, x))[delay : delay + samples] for row in filters]
    assert mismatch(fir.convolve(np.float32(filters), np.float32(x), delay), expected) < 1e-5


@given(st.integers(1, 10**7))
def test_a_fast_size_is_even_smooth_and_near(least):
    size = fir.fast_size(least)
    assert least <= size <= 1.2 * least + 2 and size % 2 == 0 and 30**30 % size == 0


def test_minimum_phase_reflects_the_outer_roots():
    roots = np.array([1.43, 0.5, 1.04 * np.exp(1j), 1.04 * np.exp(-1j)])
    outer = np.abs(roots) > 1
    reflected = np.poly(np.where(outer, 1 / roots.conj(), roots)).real * np.abs(roots[outer]).prod()
    magnitudes = np.abs(np.fft.rfft(np.poly(roots).real, 2048))
    found = fir.lags_of(fir.minimum_phase(np.float32(np.log(magnitudes))), 0, 5)
    assert mismatch(found, reflected) < 1e-4


def test_levinson_solves_the_normal_equations():
    x = lfilter([1], [1, -1.2, 0.6], RANDOM.normal(size=5000))
    lags = np.correlate(x, x, "full")[4999:5006]
    predictors, errors = levinson(np.float32([lags, 0 * lags]))
    expected = np.r_[1, -solve_toeplitz(lags[:-1], lags[1:])]
    assert mismatch(predictors[0], expected) < 1e-3
    assert errors[0] == pytest.approx(lags @ expected, rel=1e-3)
    np.testing.assert_array_equal(predictors[1], np.eye(7)[0])
