import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbss.dsp.batching import in_groups, tight_scan


@pytest.mark.parametrize("size", [2, 32, 80])
def test_a_tight_scan_is_a_scan_at_any_size_and_under_vmap(size):
    random = np.random.default_rng(0)
    matrices, inputs = random.random((3, size, size)) / size, random.random((50, size))

    def run(matrix):
        def step(state, value):
            return ((state[:, None] * matrix).sum(0) + value,) * 2

        return tight_scan(step, jnp.zeros(size), jnp.asarray(inputs), reverse=True)[0]

    expected = np.zeros((3, 1, size))
    for value in inputs[::-1]:
        expected = expected @ matrices + value
    np.testing.assert_allclose(jax.jit(jax.vmap(run))(matrices), expected[:, 0], rtol=1e-5)


@pytest.mark.parametrize("members", [6, 7])
def test_groups_give_what_vmap_gives_with_an_argument_that_is_shared(members):
    rows, shared = np.arange(2.0 * members).reshape(-1, 2), np.array([3.0, 5])
    grouped = jax.vmap(in_groups(jnp.dot, values=2**16), (0, None))
    np.testing.assert_allclose(grouped(rows, shared), rows @ shared)
    np.testing.assert_allclose(jax.grad(lambda s: grouped(rows, s).sum())(shared), rows.sum(0))
