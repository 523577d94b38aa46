import jax
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import eigh

import jaxbss
from experiments.thesis import baseline, scenes
from jaxbss.solvers.line_search import exact_step
from tests.support import mismatch

RANDOM = np.random.default_rng(0)
X = scenes.autoregressive(RANDOM).mixture
MATRICES = baseline.correlation_matrices(X, 5, 8)
SOLUTION = baseline.fit(MATRICES, 1e-9)


def reduced(x=X, taps=5, lags=8):
    return jaxbss.costs.correlations(x, taps=taps, lags=lags)


@settings(max_examples=200)
@given(st.integers(0, 10**6), st.sampled_from([0, 1e-6, 1e-2, 1, 30]), st.floats(-8, 8))
def test_the_line_search_finds_the_least_point_of_the_whole_line(seed, bend, exponent):
    c, b, e = np.random.default_rng(seed).normal(size=(3, 4)) * [[1], [1], [bend]]
    quartic = sum(np.polynomial.Polynomial(terms) ** 2 for terms in zip(c, b, e, strict=True))
    least = quartic(quartic.trim().deriv().roots().real).min()
    step = float(jax.jit(exact_step)(*np.float32(10**exponent * np.array([c, b, e]))))
    assert quartic(step) <= least + 1e-4 * quartic(0)


def test_the_line_search_stays_put_with_nothing_to_gain():
    assert exact_step(*np.zeros((3, 4), "f")) == exact_step(*np.eye(3, 4, dtype="f")) == 0


@pytest.mark.parametrize("solver", ["cg", "bfgs", "alternating", "lm", optax.lbfgs()])
def test_every_solver_finds_scipys_minimum(solver):
    filters, history = jaxbss.decorrelate(reduced(), solver=solver, iterations=2000)
    assert history.converged and mismatch(filters, SOLUTION) < 5e-3
    assert history.costs[-1] == pytest.approx(baseline.cost(SOLUTION, MATRICES), rel=1e-2)
    assert np.diff(history.costs).max() < 1e-2 * history.costs[-1]


@pytest.mark.parametrize("solver", ["steepest", optax.adam(1e-2)], ids=["steepest", "adam"])
def test_first_order_solvers_separate_a_scalar_mixture(solver):
    mixing = scenes.unit_diagonal(0.6, -0.4)
    x = jaxbss.scenes.convolutive(scenes.dry(scenes.autoregressive(RANDOM, 0.6)), mixing).mixture
    filters, history = jaxbss.decorrelate(reduced(x, 1), solver=solver)
    assert history.converged and mismatch(filters, scenes.unit_diagonal(-0.6, 0.4)) < 0.02


@pytest.mark.parametrize("constraint", ["diagonal", "extended", "power", "norm"])
def test_an_alternating_step_is_the_closed_form(constraint):
    random = np.random.default_rng(0)
    x = jaxbss.scenes.convolutive(random.normal(size=(2000, 3)), random.normal(size=(3, 3, 4)))[0]
    matrices, start = baseline.correlation_matrices(x, 2, 6), np.eye(3)[..., None] * [1, 0]
    if constraint == "power":
        start /= x.std(0)[:, None, None]
    images = np.concatenate([matrices @ row for row in start.reshape(3, 6)[1:]])
    curvature = images.T @ images
    if constraint in ("power", "norm"):
        expected = eigh(curvature, matrices[6] if constraint == "power" else None)[1][:, 0]
    else:
        free, expected = slice(2 if constraint == "diagonal" else 1, None), np.eye(6)[0]
        expected[free] = -np.linalg.solve(curvature[free, free], curvature[free, 0])
    options = {"constraint": constraint, "solver": "alternating", "iterations": 1}
    row = np.ravel(jaxbss.decorrelate(reduced(x, 2, 6), **options)[0][0])
    assert min(mismatch(row, expected), mismatch(-row, expected)) < 2e-2


@pytest.mark.parametrize("solver", ["bfgs", "lm"])
def test_other_solvers_keep_the_power_constraint_and_descend(solver):
    filters, history = jaxbss.decorrelate(reduced(), constraint="power", solver=solver)
    rows = np.reshape(filters, (2, 10))
    np.testing.assert_allclose(np.diag(rows @ MATRICES[8] @ rows.T), 1, rtol=2e-2)
    assert history.costs[-1] < 1e-2 * history.costs[0]


@given(st.floats(-8, 8))
def test_the_gain_changes_nothing(exponent):
    filters, _ = jaxbss.decorrelate(reduced(X * 10**exponent), solver="bfgs", iterations=2000)
    assert mismatch(filters, SOLUTION) < 5e-3


def test_a_start_picks_the_swapped_minimum():
    sources = scenes.dry(scenes.autoregressive(RANDOM, 0.6))
    x = jaxbss.scenes.convolutive(sources, scenes.unit_diagonal(0.7, -0.8)).mixture
    starts = np.array([scenes.unit_diagonal(0, 0), scenes.unit_diagonal(1.5, -1.5)])
    ends = jax.vmap(lambda start: jaxbss.decorrelate(reduced(x, 1), start)[0])(starts)
    expected = [scenes.unit_diagonal(-0.7, 0.8), scenes.unit_diagonal(1 / 0.8, -1 / 0.7)]
    assert mismatch(ends, expected) < 0.02


def test_the_power_constraint_survives_correlations_that_are_not_positive():
    denoised = jaxbss.costs.correlations(X, taps=5, lags=8, noise=0.1 * X.var())
    assert np.isfinite(jaxbss.decorrelate(denoised, constraint="power", iterations=1)[0]).all()
