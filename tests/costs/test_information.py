import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxbss
from jaxbss import costs
from tests.sources import MIXING, drawn, mixed

SAMPLES = 100_000
ESTIMATORS = ["kernel", "cumulant", "hyvarinen"]


def draw(*laws):
    return np.transpose([law.rvs(SAMPLES, random_state=seed) for seed, law in enumerate(laws)])


@pytest.mark.parametrize(
    ("laws", "error"),
    [
        ((stats.norm(3, 1e-3), stats.laplace(0, 50), stats.t(3)), 0.01),
        ((stats.gamma(4), stats.logistic(), stats.triang(0.3)), 0.01),
        ((stats.uniform(), stats.expon(), stats.lognorm(1)), 0.03),
    ],
    ids=["symmetric", "skewed", "with edges"],
)
def test_entropy_matches_closed_forms(laws, error):
    np.testing.assert_allclose(
        costs.entropy(draw(*laws)), [law.entropy() for law in laws], atol=error
    )


def test_the_cumulant_approximation_matches_its_closed_form():
    laws = stats.uniform(), stats.gamma(30), stats.norm()
    expected = [law.stats("s") ** 2 / 12 + law.stats("k") ** 2 / 48 for law in laws]
    np.testing.assert_allclose(costs.negentropy(draw(*laws), "cumulant"), expected, atol=7e-4)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_near_the_gaussian_every_estimator_gives_the_negentropy(estimator):
    laws = stats.gamma(25), stats.gennorm(2.2), stats.skewnorm(2)
    quantiles = np.transpose([law.ppf((np.arange(SAMPLES) + 0.5) / SAMPLES) for law in laws])
    expected = [stats.norm(0, law.std()).entropy() - law.entropy() for law in laws]
    np.testing.assert_allclose(costs.negentropy(quantiles, estimator), expected, rtol=0.35)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_mutual_information_of_gaussians_matches_its_closed_form(estimator):
    covariance = MIXING @ MIXING.T
    expected = (np.log(np.diag(covariance)).sum() - np.linalg.slogdet(covariance)[1]) / 2
    found = costs.mutual_information(MIXING, draw(*[stats.norm()] * 3), estimator)
    assert float(found) == pytest.approx(expected, abs=5e-3)


def test_turning_two_uniform_sources_by_45_degrees_adds_the_known_information():
    x, turn = draw(*[stats.uniform()] * 3), np.array([[1, 1, 0], [-1, 1, 0], [0, 0, 1]])
    added = costs.mutual_information(turn, x) - costs.mutual_information(np.eye(3), x)
    assert float(added) == pytest.approx(1 - np.log(2), abs=0.025)


@given(order=st.permutations(range(3)), exponents=st.tuples(*[st.floats(-6, 6)] * 3))
def test_the_rows_order_and_scale_change_nothing(order, exponents):
    x, unmixing = mixed(drawn("laplace", "uniform", "gamma")), np.eye(3) + 0.2
    changed = (unmixing * 10.0 ** np.array(exponents)[:, None])[order]
    assert float(costs.mutual_information(changed, x)) == pytest.approx(
        float(costs.mutual_information(unmixing, x)), abs=2e-4
    )


def test_the_gradient_matches_finite_differences():
    random = np.random.default_rng(0)
    point = np.linalg.inv(MIXING) + 0.1, mixed(drawn("laplace", "bimodal", "gamma")).astype(float)
    steps = [1e-6 * random.normal(size=part.shape) for part in point]
    with jax.enable_x64(True):
        both = jax.jit(jax.value_and_grad(costs.mutual_information, (0, 1)))
        ahead, behind = (
            both(point[0] + sign * steps[0], point[1] + sign * steps[1])[0] for sign in (1, -1)
        )
        slope = sum((part * step).sum() for part, step in zip(both(*point)[1], steps, strict=True))
        assert float(slope / (ahead - behind)) == pytest.approx(0.5, abs=1e-4)


def test_block_log_determinant_is_the_blocks_gaussian_information():
    variances = np.random.default_rng(0).uniform(0.1, 3, (5, 3))
    blocks = MIXING * variances[:, None] @ MIXING.T
    deviations = np.sqrt(blocks.diagonal(axis1=1, axis2=2))
    expected = (
        -np.linalg.slogdet(blocks / deviations[:, None] / deviations[..., None])[1].mean() / 2
    )
    assert float(costs.block_log_determinant(np.eye(3), blocks)) == pytest.approx(
        expected, abs=1e-5
    )
    value, gradient = jax.value_and_grad(costs.block_log_determinant)(np.linalg.inv(MIXING), blocks)
    assert abs(value) < 1e-5 and np.abs(gradient).max() < 1e-5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: costs.entropy(np.ones((9, 2))), "Column 0 is constant"),
        (lambda: costs.entropy(np.eye(2, 9)), r"\(samples, channels\)"),
        (lambda: costs.negentropy(np.eye(9, 2), "kde"), "Unknown estimator"),
        (lambda: costs.mutual_information(np.eye(3), np.eye(9, 2)), r"shape \(2, 2\)"),
        (lambda: costs.block_log_determinant(np.eye(2), [np.eye(2), np.zeros((2, 2))]), "block 1"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(jaxbss.InputError, match=message):
        call()
