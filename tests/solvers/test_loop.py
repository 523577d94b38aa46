import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbss.solvers.loop import chain, iterate


def run(factor, tolerance=0.1, **options):
    def step(value):
        return factor * value, factor * value

    return iterate(step, jnp.float32(1), iterations=8, tolerance=tolerance, **options)


def test_stops_when_the_cost_settles_and_pads_the_costs():
    value, history = run(0.5)
    assert (value, history.iterations, history.converged) == (1 / 16, 4, True)
    np.testing.assert_array_equal(history.costs, [1 / 2, 1 / 4, 1 / 8] + [1 / 16] * 5)


def test_an_early_plateau_can_be_sat_out():
    assert [run(1.0, least=least)[1][1:] for least in (0, 5, 50)] == [
        (2, True),
        (6, True),
        (8, True),
    ]


def test_zero_tolerance_runs_every_iteration():
    history = run(1.0, tolerance=0)[1]
    assert (history.iterations, history.converged) == (8, False)


@pytest.mark.parametrize("factor", [np.nan, np.inf])
def test_stops_at_a_cost_that_is_not_finite(factor):
    history = run(factor, tolerance=0)[1]
    assert (history.iterations, history.converged) == (1, False)


def test_each_lane_stops_on_its_own():
    values, history = jax.vmap(run)(jnp.array([0.5, 0.25, 2.0]))
    np.testing.assert_array_equal(history.iterations, [4, 3, 8])
    np.testing.assert_array_equal(values, [0.5**4, 0.25**3, 2.0**8])


def test_gradient_covers_just_the_iterations_that_ran():
    assert jax.grad(lambda factor: run(factor)[0])(0.5) == pytest.approx(4 * 0.5**3)


def test_progress_reaches_the_end():
    seen = []
    jax.block_until_ready(run(0.5, tolerance=0, progress=seen.append))
    jax.effects_barrier()
    assert sorted(seen) == [step / 8 for step in range(1, 9)]


def test_chain_closes_the_gaps():
    history = chain([run(0.5)[1], run(0.25)[1]])
    assert history.iterations == 7
    np.testing.assert_array_equal(1 / history.costs, [2, 4, 8, 16, 4, 16] + [64] * 10)
