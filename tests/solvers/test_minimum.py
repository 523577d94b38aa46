"""`minimize`, `Newton` and the steps for matrices, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxbss
from jaxbss import InputError, SeparationWarning
from tests.sources import MIXING, amari, drawn, mixed
from tests.support import complex_normal, mismatch

RANDOM = np.random.default_rng(0)
DESIGN, TARGET = complex_normal(RANDOM, 12, 3), complex_normal(RANDOM, 12)
SOLVERS = {"lbfgs": None, "newton": jaxbss.Newton(), "adam": optax.adam(0.05)}


def rosenbrock(point):
    return (1 - point[0]) ** 2 + 100 * (point[1] - point[0] ** 2) ** 2


@pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
def test_a_tree_of_real_and_complex_parameters(solver):
    def cost(at):
        return (jnp.abs(DESIGN @ at["taps"] - TARGET) ** 2).sum() + (at["level"] - 3) ** 2

    start = {"taps": np.zeros(3, np.complex64), "level": 0, "label": "kept"}
    result = jaxbss.minimize(cost, start, solver)
    assert mismatch(result.parameters["taps"], np.linalg.lstsq(DESIGN, TARGET)[0]) < 1e-3
    assert result.parameters["level"] == pytest.approx(3, abs=1e-3)
    assert result.parameters["label"] == "kept"
    assert result.converged and len(result.costs) == result.iterations


@pytest.mark.parametrize(("solver", "most"), [(None, 100), (jaxbss.Newton(), 40)])
def test_rosenbrocks_valley(solver, most):
    result = jaxbss.minimize(rosenbrock, np.array([-1.2, 1.0]), solver)
    assert mismatch(result.parameters, [1, 1]) < 1e-3 and result.iterations < most


def test_newton_leaves_a_place_of_negative_curvature():
    result = jaxbss.minimize(lambda x: (x**2 - 1) ** 2, 0.01, jaxbss.Newton())
    assert result.parameters == pytest.approx(1, abs=1e-4)


def test_the_gradient_of_ridge_regression_in_its_penalty_under_vmap():
    design, target = DESIGN.real, TARGET.real

    def fitted(penalty):
        def cost(w):
            return ((design @ w - target) ** 2).sum() + penalty * (w**2).sum()

        return jaxbss.minimize(cost, jnp.zeros(3)).parameters.sum()

    def exact(penalty):
        return jnp.linalg.solve(design.T @ design + penalty * jnp.eye(3), design.T @ target).sum()

    found, expected = (jax.jit(jax.vmap(jax.grad(f)))(jnp.array([0.5, 8])) for f in (fitted, exact))
    np.testing.assert_allclose(found, expected, rtol=2e-3)


@pytest.mark.parametrize("steps", [3, 300])  # the second overruns the tape
def test_a_fit_that_is_cut_short_has_the_gradient_of_its_steps(steps):
    def end(rate):
        limits = {"iterations": steps, "tolerance": 0}
        return jaxbss.minimize(
            lambda x: rate * x**2 / 2, 1.0, optax.sgd(0.002), **limits
        ).parameters

    assert jax.grad(end)(2.0) == pytest.approx(-0.002 * steps * 0.996 ** (steps - 1), rel=1e-3)


def test_the_natural_gradient_goes_the_same_way_whatever_the_mixing():
    sources = drawn("laplace", "laplace", "laplace", samples=2000)
    solver = optax.chain(jaxbss.natural_gradient(), optax.sgd(0.1))

    def system(mixing):
        given = {"args": (sources @ mixing.T,), "iterations": 200, "tolerance": 0}
        start = MIXING @ np.linalg.inv(mixing)
        return (
            jaxbss.minimize(jaxbss.costs.ggd_likelihood, start, solver, **given).parameters @ mixing
        )

    assert mismatch(system(MIXING.T * [1, 5, 0.2]), system(np.eye(3))) < 0.05
    assert amari(system(np.eye(3)), np.eye(3)) < 0.05


def test_orthogonal_steps_find_the_principal_subspace():
    covariance = np.cov(mixed(drawn("laplace", "laplace", "laplace")).T)
    solver = optax.chain(jaxbss.orthogonal_gradient(), optax.sgd(0.1), jaxbss.keep_orthogonal())
    result = jaxbss.minimize(lambda w: -jnp.trace(w @ covariance @ w.T), np.eye(2, 3), solver)
    assert mismatch(result.parameters @ result.parameters.T, np.eye(2)) < 1e-5
    assert -result.cost == pytest.approx(np.linalg.eigvalsh(covariance)[1:].sum(), rel=1e-4)


def test_running_out_of_steps_warns():
    with pytest.warns(SeparationWarning, match="did not converge in 2"):
        jaxbss.minimize(lambda x: x**2, 1.0, optax.sgd(1e-3), iterations=2)


@pytest.mark.parametrize(
    ("cost", "initial", "solver", "message"),
    [
        (jnp.sin, np.ones(2), None, "one real number"),
        (jnp.log, -1.0, optax.sgd(1), "nan at initial"),
        (jnp.cosh, 9.0, optax.sgd(1), "Lower the solver's learning rate"),
        (jnp.sum, "start", None, "no numbers"),
        (jnp.sum, 1.0, "adam", "an optax optimiser"),
        (jnp.sum, np.ones(5000), jaxbss.Newton(), "at most 4096"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_are_named(cost, initial, solver, message):
    with pytest.raises(InputError, match=message):
        jaxbss.minimize(cost, initial, solver)
