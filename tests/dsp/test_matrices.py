import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

from jaxbss.dsp import matrices
from tests.support import mismatch

each_size = pytest.mark.parametrize("size", [3, 12])


@each_size
@given(seed=st.integers(0, 99), decades=st.floats(0, 3))
def test_orthonormalise_is_the_polar_factor(size, seed, decades):
    left, _, right = np.linalg.svd(np.random.default_rng(seed).normal(size=(size, size)))
    matrix = np.float32(left * np.logspace(0, -decades, size) @ right)
    assert mismatch(jax.jit(matrices.orthonormalise)(matrix), left @ right) < 3e-4


@each_size
@given(seed=st.integers(0, 99), exponent=st.floats(-8, 0.5))
def test_expm1_keeps_the_digits_of_a_small_step(size, seed, exponent):
    matrix = 10**exponent * np.random.default_rng(seed).normal(size=(size, size))
    skew = (matrix - matrix.T) / 2
    assert mismatch(jax.jit(matrices.expm1)(skew), linalg.expm(skew) - np.eye(size)) < 1e-4


def test_eigenvectors_have_a_finite_gradient_at_a_repeated_eigenvalue():
    gradient = jax.grad(lambda m: (matrices.eigenvectors(m)[0] * np.arange(3)).sum())
    assert np.isfinite(gradient(np.eye(3))).all()
    assert np.abs(gradient(np.diag([3.0, 1, 1]))).max() == pytest.approx(0.5)
