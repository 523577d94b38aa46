import jax
import numpy as np
import pytest

from experiments.thesis import scenes
from jaxbss.costs.block_likelihood import BlockLikelihood
from jaxbss.solvers.crosstalk import expansion

RANDOM = np.random.default_rng(0)
ADJUGATE = np.float32(scenes.TABLE_4_1 * [[[1], [-1]], [[-1], [1]]])
SCENES = {
    "steady": scenes.autoregressive(RANDOM, samples=20_000),
    "changing": scenes.quasi_stationary(RANDOM, RANDOM.uniform(size=(2, 5, 2))),
}


@jax.jit
def reduce(x):
    return BlockLikelihood.of(x.T / x.std(), np.ones(len(x), bool), 256, 16)


@jax.jit
def cost(likelihood, filters):
    return likelihood.settled(filters).cost


@pytest.mark.parametrize("name", SCENES)
def test_it_is_least_at_the_solution_however_that_is_coloured(name):
    likelihood = reduce(np.float32(SCENES[name].mixture))
    assert likelihood.steady == (name == "steady")
    solution = np.pad(ADJUGATE, ((0, 0), (0, 0), (0, 1)))
    coloured = solution * [[[3]], [[1]]] + 0.7 * np.roll(solution, 1, -1)
    least = float(cost(likelihood, solution))
    assert cost(likelihood, np.float32(coloured)) == pytest.approx(least, abs=1e-3)
    for error in np.float32(0.05 * RANDOM.normal(size=(5, *solution.shape))):
        assert cost(likelihood, solution + error) > least + 2e-3


@pytest.mark.parametrize("name", SCENES)
def test_newtons_gradient_is_the_costs(name):
    @jax.jit
    def gradients(likelihood, filters):
        shapes = likelihood.settled(filters).shapes
        at = jax.lax.fori_loop(
            0,
            200,
            lambda _, at: likelihood.assess(filters, at.shapes),
            likelihood.assess(filters, shapes),
        )
        bases = np.float32([np.eye(2)] * 2)
        by_hand = expansion(*likelihood.moments(at), bases, 5, at.trust)[0]
        return by_hand, jax.grad(lambda w: likelihood.assess(w, at.shapes).cost)(filters).ravel()

    filters = np.float32(ADJUGATE + 0.1 * RANDOM.normal(size=ADJUGATE.shape))
    by_hand, automatic = gradients(reduce(np.float32(SCENES[name].mixture)), filters)
    assert np.linalg.norm(by_hand - automatic) < 0.02 * np.linalg.norm(automatic)
