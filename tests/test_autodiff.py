"""A hand-written reverse mode, under each of JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbss.autodiff import vjp_at, with_adjoint


def plain(a, b):
    return jnp.sin(a) * b.sum(), jnp.exp(b)


custom = with_adjoint(plain, lambda moving, given, _, ends: vjp_at(moving, plain, given, ends))
A, B = np.random.default_rng(0).normal(size=(2, 3))


def total(function):
    return lambda a, b: sum((part**2).sum() for part in function(a, b))


def over_a_batch(f):
    """The second result is the same for every member."""
    return lambda a, b: jax.vmap(jax.jit(total(f)), (0, None))(jnp.outer(A, a), b).sum()


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: jax.jacfwd(f, (0, 1)),
        lambda f: jax.jacrev(f, (0, 1)),
        lambda f: jax.hessian(total(f), (0, 1)),
        lambda f: jax.grad(over_a_batch(f), (0, 1)),
        lambda f: jax.jacfwd(over_a_batch(f), (0, 1)),
    ],
    ids=["forward", "reverse", "hessian", "reverse of vmap", "forward of vmap"],
)
def test_it_agrees_with_jax(transform):
    found, expected = (jax.tree.leaves(jax.jit(transform(f))(A, B)) for f in (custom, plain))
    for pair in zip(found, expected, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-6)
