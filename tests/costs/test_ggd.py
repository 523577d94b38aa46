import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import gennorm

import jaxbss
from jaxbss.costs import ggd, ggd_likelihood

RANDOM = np.random.default_rng(0)
X, MATRIX = RANDOM.laplace(size=(500, 2)), np.array([[1, 0.4], [-0.3, 0.8]])
FILTERS = np.dstack([0.2 * MATRIX.T, MATRIX, 0.3 * RANDOM.normal(size=(2, 2))])


def by_scipy(filters, shape, delay=0):
    """With the determinant's mean logarithm from its roots, by Jensen's formula."""
    filters = np.atleast_3d(filters)
    outputs = np.array([sum(map(np.convolve, row, X.T))[delay : delay + len(X)] for row in filters])
    (a, b), (c, d) = filters
    determinant = np.convolve(a, d) - np.convolve(b, c)
    volume = np.log(abs(determinant[0]) * np.maximum(abs(np.roots(determinant)), 1).prod())
    return -gennorm.logpdf(outputs.T, shape, scale=1 / gennorm.std(shape)).mean(0).sum() - volume


@pytest.mark.parametrize("shape", [0.7, 1.0, 2.0, np.array([0.5, 4])], ids=str)
@pytest.mark.parametrize(("filters", "delay"), [(MATRIX, 0), (FILTERS, 1)], ids=["matrix", "fir"])
def test_it_is_scipys_density_and_the_volume(filters, delay, shape):
    found = ggd_likelihood(filters, X, shape, delay=delay, smoothing=1e-6)
    assert found == pytest.approx(by_scipy(filters, shape, delay), rel=1e-4)


def test_gradients_in_the_filters_and_the_shape_match_finite_differences():
    step = 1e-7 * RANDOM.normal(size=FILTERS.shape)
    slopes = jax.grad(lambda w, b: ggd_likelihood(w, X, b, smoothing=1e-6), (0, 1))(FILTERS, 1.3)
    along = (by_scipy(FILTERS + step, 1.3) - by_scipy(FILTERS - step, 1.3)) / 2
    assert (np.asarray(slopes[0]) * step).sum() == pytest.approx(along, rel=2e-3)
    across = (by_scipy(FILTERS, 1.3 + 1e-6) - by_scipy(FILTERS, 1.3 - 1e-6)) / 2e-6
    assert slopes[1] == pytest.approx(across, rel=2e-3)


def test_gradients_are_finite_on_silence():
    assert np.isfinite(jax.grad(ggd_likelihood, 1)(FILTERS, 0 * X, 0.5)).all()


def test_the_score_is_the_papers():
    values = np.float32([-3, -0.5, 1, 2])
    score = ggd.surprise_and_score(values, 0.7, 0.0)[1]
    np.testing.assert_allclose(score / score[2], np.sign(values) * abs(values) ** -0.3, rtol=1e-5)


@given(st.floats(0.01, 100))
def test_a_gain_that_the_filters_undo_adds_its_logarithm(factor):
    moved = ggd_likelihood(FILTERS[::-1] / factor, X * factor) - ggd_likelihood(FILTERS, X)
    assert moved == pytest.approx(2 * np.log(factor), abs=1e-3)


def test_the_shape_is_recovered_from_draws():
    shapes = np.array([0.5, 1, 2, 4])
    draws = np.float32(gennorm.rvs(shapes[:, None], size=(4, 100_000), random_state=0))
    found = ggd.estimate_shape(draws, np.full(100_000, 1e-5, "f"))
    np.testing.assert_allclose(found, shapes, rtol=0.04)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((MATRIX, X.T), r"x of shape \(2, 500\)"),
        ((MATRIX[:1], X), r"not \(1, 2\)"),
        ((MATRIX, X, 0), "shape must be a positive number"),
        ((MATRIX, X, [1, 1, 1]), "or 2 of them"),
        ((MATRIX, X * np.nan), "nan at sample 0"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(jaxbss.InputError, match=message):
        ggd_likelihood(*arguments)
