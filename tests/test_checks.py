"""The details of how convolutive methods take awkward input. `test_awkward` has every method."""

import numpy as np
import pytest
from scipy.signal import resample_poly

import jaxbss
from jaxbss import InputError, SeparationWarning
from tests.support import CONVOLUTIVE, FAMILIES, RATE, SAMPLES, gain, mismatch, room

every_method = pytest.mark.parametrize("method", CONVOLUTIVE)
each_family = pytest.mark.parametrize("method", FAMILIES)
X = room(2, 2).mixture
INTEGERS = np.round(X * 30_000)
HISS = 1e-3 * np.random.default_rng(0).normal(size=SAMPLES)


class Table:
    """Converts as a DataFrame of mixed columns does."""

    def __array__(self, dtype=None, copy=None):
        return INTEGERS.astype(object)


@pytest.mark.parametrize("method", ["auxiva", "nga-lp"])  # all share the conversion
@pytest.mark.parametrize(
    "x",
    [
        INTEGERS.astype(np.int16),
        (INTEGERS + 2**15).astype(np.uint16),
        INTEGERS.astype(np.int32) + 2**30,
        INTEGERS.astype(float) + 1e12,
        INTEGERS + np.float32([1e6, -3e5]),
        np.asfortranarray(INTEGERS.astype(">f4")),
        INTEGERS.tolist(),
        Table(),
    ],
    ids=["int16", "uint16", "int32", "float64", "offset", "big-endian", "list", "table"],
)
def test_any_type_and_offset_is_as_float32(method, x):
    expected = jaxbss.separate(INTEGERS, method).sources
    assert mismatch(jaxbss.separate(x, method).sources, expected) < 5e-3


@each_family
def test_digital_silence_at_an_offset_does_no_harm(scene, method):
    def with_gaps(signals):
        return np.insert(signals, np.repeat([0, 20_000], [40_000, 8_000]), 0, axis=0)

    clean = jaxbss.separate(X, method)
    gapped = jaxbss.separate(with_gaps(X) + 0.3, clean.method)
    assert gain(with_gaps(scene.references), gapped.sources) > min(
        gain(scene.references, clean.sources) - 3, 15
    )


@every_method
def test_light_clipping_does_little_harm(scene, method):
    limit = np.quantile(np.abs(X), 0.999)
    assert gain(scene.references, jaxbss.separate(X.clip(-limit, limit), method).sources) > 10


@each_family
def test_an_empty_band_does_no_harm(scene, method):
    narrow, truth = (resample_poly(signals, 1, 2) for signals in (X, scene.references))
    name, size = {"multiscale": ("window", 2048), "nga-lp": ("taps", 128)}.get(method, ("taps", 32))
    expected = gain(truth, jaxbss.separate(narrow, method, **{name: size}).sources)
    wide = np.round(resample_poly(narrow, 6, 1) * 2**15)
    sources = jaxbss.separate(wide, method, **{name: 6 * size}).sources
    assert gain(resample_poly(truth, 6, 1), sources) > min(expected - 2, 20)


@pytest.mark.parametrize(
    ("method", "position", "column", "message"),
    [
        ("multiscale", 0, 0, "channel 0 is silent"),
        ("auxiva", 1, 0.1, "channel 1 is silent"),
        ("nga-lp", 0, HISS, "channel 0 has only noise"),
        ("auxiva", 2, 1000 * HISS.cumsum(), "channel 2 has only noise"),
        ("nga-lp", 2, -0.3 * X[:, 0], "channel 2 is a copy of channel 0"),
        ("multiscale", 2, -X.sum(1), "channel 2 is a weighted sum of channels 0 and 1"),
    ],
    ids=["zeros", "constant", "hiss", "rumble", "copy", "sum"],
)
def test_a_useless_channel_is_named_and_left_out(method, position, column, message):
    x = np.insert(X, position, column, axis=1)
    with pytest.warns(SeparationWarning, match=f"rank 2, not 3: {message}") as caught:
        result = jaxbss.separate(x, method)
    assert caught[0].filename == __file__
    assert mismatch(result.sources, jaxbss.separate(X, method).sources) < 5e-3
    if "noise" not in message:
        assert mismatch(result.images().sum(1), x - x.mean(0, dtype=float)) < 1e-3


def test_quiet_rounded_channels_that_sum_to_zero_lose_a_rank():
    three = room(3, 3).mixture
    rounded = np.round(400 * (three - three.mean(1, keepdims=True)))
    with pytest.warns(SeparationWarning, match="channel 2 is a weighted sum"):
        assert jaxbss.separate(rounded, "auxiva").sources.shape[1] == 2


def test_channels_that_are_already_separate_are_not_taken_for_dead(scene):
    result = jaxbss.separate(scene.references, "auxiva")
    assert result.sources.shape[1] == 2
    assert mismatch(result.sources[:, 0], scene.references[:, 0]) < 0.2


def spoilt(value):
    x = X.copy()
    x[1234, 1] = value
    return x


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (0 * X, "nothing to separate: every channel is silent"),
        (X[:0], "nothing to separate: the input is empty"),
        ([], "nothing to separate: the input is empty"),
        (X[:, 0], "nothing to separate: the input is mono"),
        (X[:, :1], "nothing to separate: the input is mono"),
        (X[:, [0, 0]], "nothing to separate: channel 1 is a copy of channel 0"),
        (np.round(X[:, [0, 0]] * [1000, 700]), "nothing to separate: channel 1 is a copy"),
        (np.column_stack([X[:, 0], HISS]), "nothing to separate: channel 1 has only noise"),
        (spoilt(np.nan), "nan at sample 1234 of channel 1"),
        (spoilt(-np.inf), "-inf at sample 1234 of channel 1"),
        (X.T, r"shape \(2, 48000\).*transpose"),
        (X[None], r"shape \(1, 48000, 2\)"),
        (X[:1023], "too short.*at least 1024"),
        (X + 0j, "real samples"),
        (X.astype(float) * 1e60, "beyond float32"),
        (X.astype(float) * 1e-60, "beyond float32"),
        ([[1, 2], [3]], "not a rectangular array"),
        ([["a", "b"]], "real samples"),
        ("meeting.wav", "file name"),
        (np.tile(X, 17), r"at most \d+ channels, not 34"),
        (np.broadcast_to(np.int8(1), (10**10, 2)), "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(x, message):
    with pytest.raises(InputError, match=message):
        jaxbss.separate(x, "multiscale")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "AuxIVA"}, "Did you mean 'auxiva'"),
        ({"method": RATE}, "sample_rate=16000"),
        ({"sample_rate": 0}, "sample_rate must be"),
        ({"sources": 0}, "sources must be"),
        ({"seed": -1}, "seed must be"),
        ({"reference": 2}, "reference must be a whole number from 0 to 1"),
        ({"mask": np.zeros(5, bool)}, "mask must be 48000 booleans"),
        ({"mask": np.ones(SAMPLES, bool)}, "leaves out every sample"),
        ({"mask": np.arange(SAMPLES) > 100}, "too short"),
        ({"initial": np.eye(2)}, "initial must be a separator"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        jaxbss.separate(X, **{"method": "auxiva", **arguments})


def test_a_warm_start_must_suit_the_problem():
    initial = jaxbss.separate(X, "auxiva", sample_rate=RATE).separator
    with pytest.raises(InputError, match="fitted at 16000 Hz, but the input is at 8000"):
        jaxbss.separate(X, "auxiva", sample_rate=8000, initial=initial)
    with pytest.raises(InputError, match="2 sources from 2 channels, but this fit has 1 source"):
        jaxbss.separate(X, "auxiva", sources=1, initial=initial)


def test_a_dead_reference_is_refused():
    with pytest.raises(InputError, match="No source can be heard at reference 0"):
        jaxbss.separate(np.insert(X, 0, 0, axis=1), "auxiva", reference=0)


@each_family
def test_the_shortest_input_gives_finite_sources(method):
    x = X[3000:4024]
    assert mismatch(jaxbss.separate(x, method).sources.sum(1), x[:, 0] - x[:, 0].mean()) < 1e-2


@every_method
@pytest.mark.parametrize("mixing", [np.eye(2), [[1, 0.5], [0.3, 1]]], ids=["white", "mixed"])
def test_gaussian_white_sources_are_never_a_quiet_success(method, mixing):
    x = np.random.default_rng(1).normal(size=(SAMPLES, 2)) @ mixing
    with pytest.warns(SeparationWarning, match="cannot identify"):
        assert jaxbss.separate(x, method).status is jaxbss.Status.UNIDENTIFIABLE


def test_a_fit_cut_short_warns():
    with pytest.warns(SeparationWarning, match="did not converge in 2 iterations"):
        result = jaxbss.separate(X, "auxiva", iterations=2)
    assert not result.converged and result.status is jaxbss.Status.NOT_CONVERGED
