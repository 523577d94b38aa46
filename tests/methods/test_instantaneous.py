"""Each instantaneous method on the sources that it is for, and the promises that all keep."""

import functools
import warnings

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import eig

import jaxbss
from jaxbss import InputError, SeparationWarning
from tests.sources import LENGTH, MIXING, amari, changing, chirps, coloured, drawn, mixed, varied
from tests.support import INSTANTANEOUS, mismatch

every_method = pytest.mark.parametrize("method", INSTANTANEOUS)
every_ica = pytest.mark.parametrize("method", [name for name in INSTANTANEOUS if name != "pca"])
X = mixed(varied())
WHITE = drawn("laplace", "uniform", "bimodal")


@functools.cache
def fitted(method):
    return jaxbss.separate(X, method)


def distance(sources, method, **settings):
    return amari(jaxbss.separate(mixed(sources), method, **settings).separator.unmixing)


@pytest.mark.parametrize(
    ("method", "sources", "most"),
    [
        *((name, WHITE, 0.02) for name in ("picard", "fastica", "infomax", "em")),
        *((name, WHITE, 0.03) for name in ("jade", "comon")),
        ("comon", drawn("gamma", "exponential", "gaussian"), 0.04),
        ("mutual-information", drawn("trimodal", "trimodal", "lopsided"), 0.01),
        ("fobi", drawn("laplace", "gaussian", "bimodal"), 0.06),
        *((name, coloured(), 0.02) for name in ("sobi", "amuse", "ar-likelihood", "stfd")),
        *((name, changing(), 0.02) for name in ("pham", "stfd")),
        ("stfd", chirps(), 0.005),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_separates_the_sources_that_it_is_for(method, sources, most):
    assert distance(sources, method) < most


@pytest.mark.parametrize(
    ("method", "sources"),
    [
        *(
            (name, drawn("gaussian", "gaussian", "gaussian"))
            for name in INSTANTANEOUS
            if name != "pca"
        ),
        *(
            (name, coloured((0.95, 0.9, 0.8)))
            for name in ("picard", "jade", "mutual-information", "pham")
        ),
        *((name, WHITE) for name in ("sobi", "amuse", "ar-likelihood")),
        *(
            (name, coloured((0.9, 0.9, -0.5)))
            for name in ("sobi", "amuse", "ar-likelihood", "stfd")
        ),
        ("fobi", drawn("laplace", "uniform", "uniform")),
        ("pca", WHITE @ np.linalg.inv(MIXING).T),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sources_that_it_cannot_tell_apart_are_never_a_quiet_success(method, sources):
    with pytest.warns(SeparationWarning, match="cannot identify"):
        assert jaxbss.separate(mixed(sources), method).status is jaxbss.Status.UNIDENTIFIABLE


def test_the_warning_names_only_the_sources_that_are_still_mixed():
    sources = drawn("gaussian", "laplace", "gaussian") * [1, 5, 1]
    with pytest.warns(SeparationWarning, match=r"sources 1 and 2 \(counting from 0\)") as caught:
        result = jaxbss.separate(mixed(sources), "picard")
    assert caught[0].filename == __file__ and result.unidentified.tolist() == [False, True, True]
    assert abs(np.corrcoef(result.sources[:, 0], sources[:, 1])[0, 1]) > 0.998


def test_slow_periodic_sources_are_not_taken_for_gaussian():
    times = np.linspace(0, 8, LENGTH)
    sources = np.c_[np.sin(2 * times), np.sign(np.sin(3 * times)), times % 1]
    sources = sources / sources.std(0) + 0.2 * drawn("gaussian", "gaussian", "gaussian")
    assert distance(sources, "picard") < 0.07


@every_method
def test_the_result_has_the_standard_form(method):
    result, separator = fitted(method), fitted(method).separator
    sources, mixing = np.asarray(result.sources, float), np.asarray(separator.mixing, float)
    np.testing.assert_allclose([sources.mean(0), sources.std(0) - 1], 0, atol=1e-4)
    assert (np.diff((mixing**2).sum(0)) < 0).all() and (mixing.max(0) > -mixing.min(0)).all()
    assert mismatch((X - separator.mean) @ separator.unmixing.T, sources) < 1e-5
    assert mismatch(result.images().sum(1), X - X.mean(0, dtype=float)) < 1e-5
    assert method == "pca" or amari(separator.unmixing) < 0.06
    assert result.converged and result.costs.shape == (result.iterations,)


@every_method
@given(exponent=st.floats(-25, 25), offset=st.floats(-100, 100))
def test_overall_gain_and_offset_change_nothing(method, exponent, offset):
    result = jaxbss.separate(np.float32(10**exponent) * (X + np.float32(offset)), method)
    assert mismatch(result.sources, fitted(method).sources) < 5e-3


@every_ica
@given(
    order=st.permutations(range(3)),
    exponents=st.tuples(*[st.floats(-8, 8)] * 3),
    seed=st.integers(0, 2**31 - 1),
)
def test_the_channels_order_and_gains_and_the_seed_change_nothing(method, order, exponents, seed):
    change = (np.eye(3) * 10.0 ** np.array(exponents))[order]
    unmixing = jaxbss.separate(X @ change.T, method, seed=seed).separator.unmixing
    assert amari(unmixing @ change, np.asarray(fitted(method).separator.mixing)) < 3e-3


@every_ica
def test_digital_silence_does_no_harm(method):
    x = X * (np.arange(LENGTH) % 4000 > 500)[:, None]
    clean = amari(fitted(method).separator.unmixing)
    assert amari(jaxbss.separate(x, method).separator.unmixing) < clean + 0.015


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("picard", {"orthogonal": False}),
        ("fastica", {"algorithm": "deflation", "contrast": "exp"}),
        ("fastica", {"contrast": "cube"}),
        ("infomax", {"gradient": "natural", "memory": 0}),
        ("infomax", {"gradient": "plain"}),
    ],
)
def test_other_settings_separate_too(method, settings):
    assert distance(WHITE, method, **settings) < 0.03


def test_infomax_meets_its_estimating_equation_and_needs_extending_for_light_tails():
    x = mixed(drawn("laplace", "laplace", "exponential"))
    sources = np.asarray(jaxbss.separate(x, "infomax", extended=False).sources, float)
    for _ in range(50):  # back from unit variance to the scale of the logistic density
        sources /= np.sqrt((np.tanh(sources / 2) * sources).mean(0))
    np.testing.assert_allclose(np.tanh(sources / 2).T @ sources / LENGTH, np.eye(3), atol=3e-4)
    with warnings.catch_warnings(action="ignore"):
        assert distance(WHITE, "infomax", extended=False) > 0.1


def test_a_prior_on_the_mixing_tells_gaussian_sources_apart():
    def prior(mixing):
        return -((mixing - MIXING) ** 2).sum() / (2 * 0.02**2)

    start = np.linalg.inv(MIXING + 0.3 * np.random.default_rng(0).normal(size=(3, 3)))
    sources = drawn("gaussian", "gaussian", "gaussian")
    assert amari(start) > 0.15 > 0.02 > distance(sources, "infomax", prior=prior, initial=start)


def test_em_is_not_biased_by_noise():
    noises = np.random.default_rng(0).normal(size=(4, LENGTH, 3)) * [0.7, 0.1, 0.4]
    batch = [mixed(drawn("laplace", "uniform", "bimodal", seed=s)) + noises[s] for s in range(4)]
    em, picard = (
        np.mean([amari(jaxbss.separate(x, method).separator.unmixing) for x in batch])
        for method in ("em", "picard")
    )
    assert em < picard / 2


def test_pca_is_the_singular_value_decomposition_whatever_the_channels_scales():
    x = X * np.float32([1, 300, 0.01])
    _, sizes, axes = np.linalg.svd(x - x.mean(0, dtype=float), full_matrices=False)
    mixing = np.asarray(jaxbss.separate(x, "pca", sources=2).separator.mixing, float)
    np.testing.assert_allclose(np.linalg.norm(mixing, axis=0), sizes[:2] / LENGTH**0.5, rtol=1e-4)
    np.testing.assert_allclose(
        np.abs(axes[:2] @ mixing).diagonal(), sizes[:2] / LENGTH**0.5, rtol=1e-4
    )


def test_amuse_solves_molgedey_and_schusters_eigenproblem():
    x = X - X.mean(0, dtype=float)
    lagged = x[:-1].T @ x[1:]
    vectors = eig(lagged + lagged.T, x.T @ x)[1].real
    assert amari(vectors.T, np.asarray(fitted("amuse").separator.mixing)) < 1e-4


@pytest.mark.parametrize("method", ["mutual-information", "em"])
def test_noiseless_binary_sources_converge(method):
    assert distance(np.sign(WHITE), method) < 2e-3


def test_a_tolerance_below_the_precision_stops_at_the_precision():
    result = jaxbss.separate(X, "picard", tolerance=1e-12)
    assert result.converged and result.iterations < 40


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("picard", {"orthogonal": 1}, "orthogonal must be true or false"),
        ("infomax", {"prior": "sparse"}, "Python also takes a function"),
        ("amuse", {"lag": 3000}, "lag can be at most 2000"),
        ("stfd", {"window": 100}, "multiple of its 16 bands"),
        ("pham", {"window": 5000}, "at most half"),
        ("picard", {"sources": 4}, "4 sources in data of rank 3"),
        ("picard", {"sources": "all"}, "'auto', 'mdl', 'aic' or a share"),
        ("picard", {"initial": np.eye(2)}, r"shape \(sources, 3\)"),
        ("picard", {"initial": np.ones((3, 3))}, "must be independent"),
        ("picard", {"initial": jnp.eye(3), "sources": 2}, "initial separates 3 sources"),
        ("picard", {"n_components": 2}, "is sources here"),
        ("auxiva", {"sources": "mdl"}, "for instantaneous methods"),
    ],
)
def test_mistakes_are_named(method, arguments, message):
    with pytest.raises(InputError, match=message):
        jaxbss.separate(X, method, **arguments)


def test_sizes_past_a_methods_limit_are_refused():
    x = np.random.default_rng(0).laplace(size=(200, 11))
    with pytest.raises(InputError, match="em finds at most 10 sources, not 11"):
        jaxbss.separate(x, "em")
    with pytest.raises(InputError, match=r"not 4 \*\* 6"):
        jaxbss.separate(x, "em", sources=6, components=4)
