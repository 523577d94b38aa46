import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import toeplitz
from scipy.signal import get_window

import jaxbss
from experiments.thesis import baseline, scenes
from jaxbss.costs import Correlations, correlations, cross_correlation
from jaxbss.costs.statistics import Sums
from tests.support import mismatch

RANDOM = np.random.default_rng(0)
X = jaxbss.scenes.convolutive(RANDOM.normal(size=(3001, 3)), RANDOM.normal(size=(3, 3, 4))).mixture
X -= X.mean(0)
FILTERS = RANDOM.normal(size=(3, 3, 4))


def matrices(x):
    return baseline.correlation_matrices(x, 4, 6)


def test_the_cost_is_the_thesis_sum():
    found = cross_correlation(FILTERS, correlations(X + 5, taps=4, lags=6))
    assert found == pytest.approx(baseline.cost(FILTERS, matrices(X)), rel=1e-4)


def test_large_problems_have_the_same_cost_and_gradient(monkeypatch):
    reduced = correlations(X, taps=4, lags=6)
    expected = jax.value_and_grad(reduced.cost)(FILTERS)
    monkeypatch.setattr(jaxbss.costs.decorrelation, "_LARGE", 0)
    found = jax.value_and_grad(reduced.cost)(FILTERS)
    assert max(map(mismatch, found, expected)) < 1e-5


def test_blocks_add_their_costs():
    parts = [part - part.mean(0) for part in np.array_split(X * np.c_[1:2:3001j], 3)]
    found = cross_correlation(FILTERS, correlations(np.vstack(parts), taps=4, lags=6, blocks=3))
    assert found == pytest.approx(sum(baseline.cost(FILTERS, matrices(p)) for p in parts), rel=1e-4)


@pytest.mark.parametrize("noise", [0.7, [0.2, 0.9, 0.0], X[:500, ::-1] / 2], ids=np.ndim)
def test_noise_is_subtracted(noise):
    if np.ndim(noise) == 2:
        taken = matrices(noise)
    else:
        taken = [np.kron(np.eye(3) * noise, np.eye(4, k=lag)) for lag in range(-6, 7)]
    found = cross_correlation(FILTERS, correlations(X, taps=4, lags=6, noise=noise))
    assert found == pytest.approx(baseline.cost(FILTERS, matrices(X) - taken), rel=1e-4)


def test_the_gradient_matches_finite_differences():
    step = 1e-6 * RANDOM.normal(size=FILTERS.shape)
    ends = [baseline.cost(FILTERS + sign * step, matrices(X)) for sign in (1, -1)]
    gradient = jax.grad(cross_correlation)(FILTERS, correlations(X, taps=4, lags=6))
    assert (np.asarray(gradient) * step).sum() == pytest.approx((ends[0] - ends[1]) / 2, rel=1e-3)


@given(st.permutations(range(3)), st.floats(0.01, 100))
def test_it_ignores_channel_order_and_follows_the_fourth_power_of_the_gain(order, factor):
    moved = cross_correlation(FILTERS[:, order], correlations(factor * X[:, order], taps=4, lags=6))
    usual = cross_correlation(FILTERS, correlations(X, taps=4, lags=6))
    assert moved / factor**4 == pytest.approx(float(usual), rel=1e-3)


def test_what_an_iteration_reads_does_not_grow_with_the_signal():
    short, long = (correlations(x, taps=4, lags=6) for x in (X, np.tile(X, (30, 1))))
    assert jax.tree.map(np.shape, short) == jax.tree.map(np.shape, long)


def test_optimal_weights_invert_bartletts_covariance():
    x = np.column_stack([scenes.all_pole(RANDOM, angle, 4000) for angle in (0.2, 0.6)])
    biased = Sums.of(np.float32(x.T), np.ones(4000, bool), 12).biased()
    narrow, wide = (Correlations.of(biased, 1, lags) for lags in (6, 12))
    weights = np.asarray(narrow.weighted(np.eye(2, dtype="f")[..., None], wide).weights[0, 0])
    own = [np.correlate(y, y, "full")[3999 - 12 : 3999 + 13] for y in x.T]
    window = get_window("parzen", 2601, fftbins=False)[100:-100:100]
    covariance = toeplitz(np.convolve(own[0] * window, own[1] * window)[24:37])
    whitened = weights @ covariance @ weights.T
    assert mismatch(whitened / whitened[0, 0], np.eye(13)) < 0.02


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"taps": 0}, "taps must be"),
        ({"blocks": 200}, r"too short: 200 block\(s\) of 15"),
        ({"segmentation": "eigen"}, "Did you mean 'eigenvalue'"),
        ({"segmentation": "determinant", "window": 16}, "window must be over 18"),
        ({"noise": -1}, "noise must be a number of at least 0 or .in Python. an array"),
        ({"noise": [1, -1, 1]}, "not negative"),
        ({"noise": X[:, :2]}, r"noise has shape \(3001, 2\)"),
        ({"noise": 100}, "where the whole input has"),
        ({"noise": X[:10]}, "noise has 10 samples"),
        ({"noise": np.nan * X}, "noise has nan"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(jaxbss.InputError, match=message):
        correlations(X, **{"taps": 4, "lags": 6, **settings})


def test_arguments_that_do_not_fit_are_named():
    with pytest.raises(jaxbss.InputError, match=r"up to 2 taps\), not \(3, 3, 4\)"):
        cross_correlation(FILTERS, correlations(X, taps=2, lags=6))
    with pytest.raises(jaxbss.InputError, match=r"jaxbss\.costs\.correlations"):
        cross_correlation(FILTERS, X)
