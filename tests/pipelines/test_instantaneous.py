"""Rank, counting, masks and tracing, which all instantaneous methods get from their pipeline."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbss
from jaxbss import InputError, SeparationWarning, Status, entrance
from jaxbss.dsp import chunks
from tests.sources import LENGTH, MIXING, amari, drawn, mixed, varied
from tests.support import mismatch

SOURCES = varied()
X = mixed(SOURCES)
INTEGERS = np.round(1000 * X)
HISS = 1e-3 * np.random.default_rng(1).normal(size=LENGTH)
SPREAD = np.random.default_rng(2).normal(size=(8, 3))
NOISE = np.random.default_rng(3).normal(size=(LENGTH, 8))


def separate(x, **arguments):
    return jaxbss.separate(x, sample_rate=250, **arguments)


def test_slow_signals_get_picard():
    assert separate(X).method.name == "picard"


@pytest.mark.parametrize(
    "x",
    [
        INTEGERS.astype(np.int16),
        (INTEGERS + 2**15).astype(np.uint16),
        INTEGERS.astype(float) + 1e12,
        INTEGERS + np.float32([1e6, -3e5, 0]),
        np.asfortranarray(INTEGERS.astype(">f4")),
        INTEGERS.tolist(),
    ],
    ids=["int16", "uint16", "float64", "offset", "big-endian", "list"],
)
def test_any_type_and_offset_is_as_float32(x):
    result = separate(x)
    assert mismatch(result.sources, separate(INTEGERS).sources) < 1e-4
    assert mismatch(result.separator(np.asarray(x)[100:]), result.sources[100:]) < 1e-4


@pytest.mark.parametrize(
    ("position", "column", "message"),
    [
        (0, 0, "channel 0 is silent"),
        (1, 0.1, "channel 1 is silent"),
        (0, HISS, "channel 0 has only noise"),
        (3, -0.3 * X[:, 0], "channel 3 is a copy of channel 0"),
        (3, -X.sum(1), "channel 3 is a weighted sum of channels 0, 1 and 2"),
    ],
    ids=["zeros", "constant", "hiss", "copy", "sum"],
)
def test_a_useless_channel_is_named_and_left_out(position, column, message):
    x = np.insert(X, position, column, axis=1)
    with pytest.warns(SeparationWarning, match=f"rank 3, not 4: {message}") as caught:
        result = separate(x)
    assert caught[0].filename == __file__
    assert amari(np.asarray(result.sources).T @ separate(X).sources, np.eye(3)) < 1e-3
    assert mismatch(result.images().sum(1), x - x.mean(0, dtype=float)) < 1e-3


@pytest.mark.parametrize(
    "saved",
    [
        lambda x: x,
        lambda x: np.round(x),
        lambda x: np.round(x / 3) * 0.1,
        lambda x: np.diff(np.round(x), axis=0, prepend=0) * 0.3 + 0.7 * np.round(x),
        lambda x: x + np.float32([1e4, -1e4] * 4),
    ],
    ids=["float32", "rounded", "coarse", "rounded and filtered", "offsets"],
)
def test_an_average_reference_costs_one_source(saved):
    x = np.float32(20 * drawn(*["laplace"] * 8) @ (np.eye(8) + 0.2 * NOISE[:8]))
    with pytest.warns(SeparationWarning, match="rank 7, not 8: channel 7 is a weighted sum"):
        assert separate(saved(x - x.mean(1, keepdims=True))).sources.shape[1] == 7


@pytest.mark.parametrize(
    ("sources", "mixing"),
    [
        (SOURCES, np.linalg.qr(MIXING)[0] * [1, 1e-2, 1e-4] @ np.linalg.qr(MIXING.T)[0]),
        (np.sign(SOURCES), MIXING + 30),
        (SOURCES, np.linalg.qr(MIXING)[0] * [[1], [1e-3], [1e3]]),
        (SOURCES, np.diag([1, 1e-3, 1])),
    ],
    ids=["ill-conditioned", "binary", "white with gains", "already separate"],
)
def test_a_faint_direction_that_holds_a_source_is_kept(sources, mixing):
    result = separate(np.float32(sources @ mixing.T))
    assert amari(result.separator.unmixing, mixing) < 0.03
    np.testing.assert_allclose(np.cov(result.sources.T, bias=True), np.eye(3), atol=2e-3)


def test_a_quiet_channel_of_a_short_recording_is_not_taken_for_hiss():
    mixing = np.array([[1, 1, 0], [1, 0.5, 0], [0.01, 0.01, 0.05]])
    x = drawn("uniform", "bimodal", "gaussian", samples=250) @ mixing.T
    assert separate(x, method="pca").sources.shape[1] == 3


def spoilt(value):
    x = X.copy()
    x[1234, 1] = value
    return x


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (0 * X, "nothing to separate: every channel is silent"),
        (X[:, 0], "nothing to separate: the input is mono"),
        (X[:, [0, 0, 0]], "nothing to separate: channel 1 is a copy of channel 0"),
        (np.round(X[:, [0, 0, 0]] * [1000, 700, 300]), "nothing to separate: channel 1 is a copy"),
        (np.c_[X[:, 0], HISS, 0 * HISS], "nothing to separate: .*channel 1 has only noise"),
        (spoilt(np.nan), "nan at sample 1234 of channel 1"),
        (spoilt(np.inf), "inf at sample 1234 of channel 1"),
        (X.T, "transpose"),
        (X[:3], "too short.*at least 4"),
        (X.astype(float) * 1e60, "beyond float32"),
        (np.broadcast_to(np.int8(1), (10**4, 1025)), "at most 1024 channels"),
        (np.broadcast_to(np.int8(1), (10**9, 3)), "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(x, message):
    with pytest.raises(InputError, match=message):
        separate(x)


def test_fewer_sources_are_found_in_the_principal_subspace():
    x = SOURCES @ SPREAD.T + 0.1 * NOISE
    result, centred = separate(x, sources=3), x - x.mean(0)
    axes = np.linalg.svd(centred, full_matrices=False)[2][3:]
    assert mismatch(result.residual(), centred @ axes.T @ axes) < 1e-3
    assert amari(result.separator.unmixing, SPREAD) < 0.02


def test_a_noisy_channel_in_other_units_does_not_spoil_the_subspace():
    gains = np.array([1e6, 1, 1, 1, 1e-6, 1, 1, 1])
    unmixing = separate((SOURCES @ SPREAD.T + 0.05 * NOISE) * gains, sources=3).separator.unmixing
    assert amari(unmixing * gains, SPREAD) < 0.02


@pytest.mark.parametrize(
    ("criterion", "x"),
    [
        *((criterion, SOURCES @ SPREAD.T + 0.5 * NOISE) for criterion in ("auto", "mdl", "aic")),
        ("auto", (SOURCES @ SPREAD.T + 0.1 * NOISE) * np.geomspace(0.1, 10, 8)),
        ("auto", SOURCES @ SPREAD.T + NOISE * np.geomspace(0.05, 0.5, 8)),
        ("auto", SOURCES @ SPREAD[:4].T + 0.05 * NOISE[:, :4]),
        ("auto", X),
        ("auto", SOURCES @ np.linalg.qr(MIXING)[0]),
    ],
    ids=["auto", "mdl", "aic", "gains", "unequal noise", "one spare", "square", "white"],
)
def test_counts_the_sources(criterion, x):
    assert separate(x, sources=criterion).sources.shape[1] == 3


def test_masked_samples_do_not_reach_the_fit_but_are_separated():
    mask, x = (np.arange(LENGTH) + 500) % 4000 < 1000, X.copy()
    x[mask] += np.float32(1e4) * NOISE[mask, :3]
    result = separate(x, mask=mask)
    assert mismatch(result.sources[~mask], separate(X, mask=mask).sources[~mask]) < 1e-3
    assert np.abs(result.sources[mask]).max() > 1e3 and amari(result.separator.unmixing) < 0.02


def test_a_fit_to_a_highpassed_copy_cleans_the_drifting_original():
    drift = 0.3 * NOISE[:, :3].cumsum(0) + 1000
    x, mask = X + drift, np.arange(LENGTH) // 100 == 30
    x[mask] += 1e5
    separator = separate(jaxbss.highpass(x, 250, 2, mask), mask=mask).separator
    spiky = np.argmax(np.abs(separator.unmixing @ MIXING[:, 2]))
    cleaned = np.asarray(separator.reconstruct(x, exclude=[spiky]), float)
    expected = SOURCES[:, :2] @ MIXING[:, :2].T
    left = jaxbss.highpass(cleaned - expected, 250, 2, mask)
    assert left.std() < 1.2 * jaxbss.highpass(drift, 250, 2, mask).std()
    assert abs(np.corrcoef(left[:, 2], SOURCES[:, 2])[0, 1]) < 0.02


def test_highpass_keeps_what_is_fast_without_delay_and_refuses_mnes_layout():
    slow, fast = np.sin(2 * np.pi * np.outer([0.1, 10], np.arange(LENGTH) / 250))
    assert mismatch(jaxbss.highpass(20 * slow + fast + 1e6, 250)[900:-900], fast[900:-900]) < 2e-3
    with pytest.raises(InputError, match="Transpose"):
        jaxbss.highpass(X.T, 250)


def test_a_warm_start_from_the_answer_stays_there():
    first = separate(X)
    again = separate(X, initial=first.separator)
    assert again.iterations <= 3 and mismatch(again.sources, first.sources) < 1e-4


@pytest.mark.parametrize("method", ["picard", "sobi", "stfd"])
def test_padding_and_chunks_change_nothing(method, monkeypatch):
    expected = jaxbss.separate(X, method)
    monkeypatch.setattr(chunks, "_MOST_ON_CPU", 2**13)
    options = {"sample_rate": None, "sources": None, "seed": 0, "reference": None, "settings": {}}
    result = entrance.run(X, method, pad=lambda _: 3 * 2**12, **options)
    assert mismatch(result.sources, expected.sources) < 1e-4
    assert mismatch(result.reconstruct([1]), expected.reconstruct([1])) < 1e-4


def test_a_long_fit_keeps_one_white_copy_of_the_data_and_no_more():
    shape = jax.ShapeDtypeStruct((2**19, 64), jnp.float32)
    fit = jax.jit(lambda x: jaxbss.separate(x, "picard", sources=64).sources)
    memory = fit.lower(shape).compile().memory_analysis()
    assert memory.temp_size_in_bytes + memory.output_size_in_bytes < 3.2 * shape.size * 4


@functools.cache
def batched():
    return jax.jit(jax.vmap(functools.partial(jaxbss.separate, method="picard", sources=3)))


def test_vmap_matches_a_loop():
    batch = np.stack([mixed(varied(seed)) for seed in range(10)])
    results = batched()(batch)
    for x, sources in zip(batch, results.sources, strict=True):
        assert mismatch(sources, separate(x).sources) < 1e-4
    assert not results.status.any()


def test_faults_in_traced_values_become_a_status_and_spare_the_other_members():
    members = [0 * X, X[:, [0, 1, 1]], spoilt(np.nan), NOISE[:, :3], *[X] * 6]
    results = batched()(np.float32(members))
    faults = [
        Status.NOTHING_TO_SEPARATE,
        Status.RANK_TOO_LOW,
        Status.NOT_FINITE,
        Status.UNIDENTIFIABLE,
    ]
    assert results.status.tolist() == faults + [Status.OK] * 6
    assert not results.sources[0].any() and np.isfinite(results.sources[1]).all()
    with pytest.raises(InputError, match="cannot be traced"):
        jax.jit(lambda x: separate(x, sources="auto"))(X)
