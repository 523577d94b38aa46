import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxbss import InputError, metrics


@given(order=st.permutations(range(3)), scale=st.floats(1e-3, 1e3))
def test_amari_is_zero_for_a_scaled_permutation(order, scale):
    mixing = np.random.default_rng(0).normal(size=(4, 3))
    unmixing = np.diag([1, -2, 3]) @ np.linalg.pinv(mixing)[order] * scale
    assert metrics.amari(unmixing, mixing) < 1e-5


def test_amari_closed_forms():
    assert metrics.amari(np.ones((3, 3))) == pytest.approx(1)
    assert metrics.amari(np.zeros((3, 3))) == pytest.approx(1)
    assert metrics.amari([[1, 0.2], [0, 2]]) == pytest.approx((0.2 + 0.1) / 4)
    assert metrics.amari([[3]]) == 0
    assert np.isfinite(jax.grad(metrics.amari)(np.eye(2))).all()


def test_isr_matches_a_published_figure():
    # The thesis's Table 5.1 gives 30.3 dB for an output whose paths have these norms.
    system = [[0, 0.1, 1], [1.5720, 0.0186, 0.0440], [0, 1, 0.01]]
    np.testing.assert_allclose(metrics.isr(system), [-30.3, -40, -20], atol=0.06)


def test_isr_convolves_filters():
    unmixing, mixing = np.random.default_rng(0).normal(size=(2, 2, 2, 4))
    paths = [
        [sum(map(np.convolve, row, column)) for column in mixing.swapaxes(0, 1)] for row in unmixing
    ]
    np.testing.assert_allclose(
        metrics.isr(unmixing, mixing), metrics.isr(np.array(paths)), atol=1e-4
    )


@pytest.mark.parametrize("score", [metrics.amari, metrics.isr])
@pytest.mark.parametrize(
    ("systems", "message"),
    [
        ((np.eye(2), np.eye(3)), "takes 2 channels, but mixing gives 3"),
        ((np.ones((2, 3)),), "2 outputs for 3 sources"),
        ((np.ones(3),), "must be a matrix"),
        ((np.full((2, 2), np.nan),), "NaN"),
    ],
)
def test_bad_systems_are_refused(score, systems, message):
    with pytest.raises(InputError, match=message):
        score(*systems)


def test_scoring_in_a_loop_compiles_once():
    metrics.isr(np.eye(2) + 0.1)
    with jax.no_tracing():
        ratios = metrics.isr(np.eye(2) + 1)
    assert ratios[0] == pytest.approx(-20 * np.log10(2))
