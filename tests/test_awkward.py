"""Every kind of awkward input is separated rightly or refused clearly, by every method.

Each case goes through Python and through the command line. Those that compile anew run for one
method of each pipeline, or with `--thorough` for all.
"""

import functools
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import resample_poly

import jaxbss
from experiments.nsica.scenes import switching
from jaxbss import METHODS, InputError
from tests.sources import MIXING, drawn, varied
from tests.support import INSTANTANEOUS, ONLINE, RATE, SAMPLERS, room, si_sdr

QUICK = ["auxiva", "picard"]
ONE_PASS = ["pca", "fobi", "amuse", "nsica-smc", *ONLINE]
GOOD_DB = 15


class Material(NamedTuple):
    x: np.ndarray
    references: np.ndarray
    rate: int | None = None

    def both(self, change):
        return self._replace(x=change(self.x), references=change(self.references))


@functools.cache
def material(method):
    """A mixture that suits the method, with a peak of 0.5."""
    if method in SAMPLERS:
        scene = switching("B", 0, 500)
        x, references, rate = scene.x @ [[1, 0.5], [0, 1]], scene.sources, None
    elif method in INSTANTANEOUS:
        x, references, rate = varied() @ MIXING.T, varied(), None
    elif method in ("easi", "herault-jutten"):
        references, rate = drawn("laplace", "uniform", samples=32_000), None
        x = references @ [[1, -0.4], [0.6, 1]]
    elif method == "sad":
        crosstalk = [[[1, 0, 0], [0, 0.5, -0.3]], [[0, -0.4, 0.2], [1, 0, 0]]]
        scene = jaxbss.scenes.convolutive(drawn("laplace", "uniform", samples=32_000), crosstalk)
        x, references, rate = scene.mixture, scene.references, RATE
    else:
        x, references, rate = room(2, 2).mixture, room(2, 2).references, RATE
    return Material(np.float32(0.5 * x / np.abs(x).max()), references, rate)


def in_python(method, x, rate, **settings):
    with warnings.catch_warnings(record=True, action="always") as caught:
        sources = jaxbss.separate(x, method, sample_rate=rate, **settings).sources
    return np.asarray(sources), " ".join(str(warning.message) for warning in caught)


def in_a_shell(cli, method, x, rate, **settings):
    x = np.asarray(x)
    if is_audio := rate is not None and x.dtype.kind == "f" and 0 < x[:1].size < 100:
        soundfile.write("in.wav", x, rate, "FLOAT")
    else:
        np.save("in.npy", x)
    options = [
        f"--sources={v}" if k == "sources" else f"--set={k}={v}" for k, v in settings.items()
    ]
    name = "in.wav" if is_audio else "in.npy"
    code, _, said = cli("separate", name, "-o", "out", "--force", "--method", method, *options)
    if code:
        raise InputError(said)
    if not is_audio:
        return pd.read_csv("out/sources.csv").to_numpy(), said
    files = sorted(Path("out").glob("source_*.wav"))
    return np.transpose([soundfile.read(file)[0] for file in files]), said


@pytest.fixture(params=["python", "cli"])
def separate(request, cli):
    """From a method, samples, a rate and settings to the sources and the text of any warnings."""
    return in_python if request.param == "python" else functools.partial(in_a_shell, cli)


def methods(names=METHODS, quick=QUICK):
    marked = [pytest.param(n, marks=[pytest.mark.thorough] * (n not in quick)) for n in names]
    return pytest.mark.parametrize("method", marked)


def score(references, sources):
    """Of the second half, by when a stream has settled."""
    assert np.isfinite(sources).all()
    return si_sdr(references[len(sources) // 2 :], sources[len(sources) // 2 :]).mean()


@functools.cache
def least(method):
    """About as good as on the clean input. PCA does not separate."""
    x, references, rate = material(method)
    clean = score(references, in_python(method, x, rate)[0])
    assert clean > 10 or method == "pca"
    return min(clean - 3, GOOD_DB) if method != "pca" else -np.inf


def silenced(signals):
    tenths = 10 * np.arange(len(signals)) // len(signals)
    return signals * ~np.isin(tenths, [0, 6])[:, None]


def clipped(x):
    return x.clip(*np.quantile(x, [0.0005, 0.9995]).astype(x.dtype))


HARMLESS = {
    "int16": lambda m: m._replace(x=np.round(m.x * 2**15).astype(np.int16)),
    "uint16": lambda m: m._replace(x=np.round((m.x + 1) * 2**15).astype(np.uint16)),
    "float64": lambda m: m._replace(x=m.x.astype(float)),
    "list": lambda m: m._replace(x=m.x.tolist()),
    "frame": lambda m: m._replace(x=pd.DataFrame(m.x)),
    "faint": lambda m: m._replace(x=m.x * 1e-12),
    "loud": lambda m: m._replace(x=m.x * 1e12),
    "gains": lambda m: m._replace(x=m.x * np.float32([1e-4, 1e3, 1][: m.x.shape[1]])),
    "offset": lambda m: m._replace(x=m.x + np.float32([30, -8, 2][: m.x.shape[1]])),
    "silence": lambda m: m.both(silenced),
    "clipping": lambda m: m._replace(x=clipped(m.x)),
}


@methods()
@pytest.mark.parametrize("change", HARMLESS)
def test_it_is_about_as_good_as_on_clean_input(separate, method, change):
    x, references, rate = HARMLESS[change](material(method))
    sources = separate(method, x, rate)[0]
    assert sources.shape == references.shape and score(references, sources) > least(method)


@methods(quick=["picard"])
def test_an_empty_band_does_little_harm(separate, method):
    x, references, rate = material(method).both(lambda signals: resample_poly(signals, 3, 1))
    sources = separate(method, np.round(x * 2**15) / 2**15, rate and 3 * rate)[0]
    assert score(references, sources) > least(method) - 3


USELESS = {
    "is silent": lambda x: 0,
    "has only noise": lambda x: 1e-3 * np.random.default_rng(0).normal(size=len(x)),
    "is a copy": lambda x: -0.3 * x[:, 0],
    "is a weighted sum": lambda x: -x.sum(1),
}


@methods()
@pytest.mark.parametrize("fault", USELESS)
def test_a_useless_channel_is_named_and_left_out(separate, method, fault):
    x, references, rate = material(method)
    place = x.shape[1] * fault.startswith("is a")
    sources, said = separate(method, np.insert(x, place, USELESS[fault](x), axis=1), rate)
    assert f"channel {place} {fault}" in said or f"'column {place + 1}' {fault}" in said
    assert sources.shape == references.shape and score(references, sources) > least(method)


@methods([name for name, kind in METHODS.items() if not kind.underdetermined], METHODS)
def test_more_sources_than_the_rank(separate, method):
    x, _, rate = material(method)
    with pytest.raises(InputError, match=f"rank {x.shape[1]}.*multiscale, fastmnmf"):
        separate(method, x, rate, sources=4)


def spoilt(x, value):
    x = x.copy()
    x[123, 1] = value
    return x


HOPELESS = {
    "zeros": (lambda x: 0 * x, "nothing to separate: every channel is silent"),
    "empty": (lambda x: x[:0], "nothing to separate: .*empty"),
    "mono": (lambda x: x[:, :1], "nothing to separate: .*(mono|two columns)"),
    "copies": (lambda x: 0 * x + x[:, :1], "nothing to separate: .* is a copy of"),
    "nan": (lambda x: spoilt(x, np.nan), "(?i)nan.* sample 123.* (channel 1|'column 2')"),
    "inf": (lambda x: spoilt(x, -np.inf), "inf.* sample 123.* (channel 1|'column 2')"),
    "transposed": (lambda x: x.T, "transpose"),
    "short": (lambda x: x[100 : 100 + x.shape[1]], "too short.*at least"),
}


@methods(quick=METHODS)
@pytest.mark.parametrize("fault", HOPELESS)
def test_a_refusal_names_the_cause(separate, method, fault):
    (change, message), (x, _, rate) = HOPELESS[fault], material(method)
    with pytest.raises(InputError, match=message):
        separate(method, change(x), rate)


@methods(["multiscale"], METHODS)
@pytest.mark.parametrize("fault", ["zeros", "mono", "copies", "nan"])
def test_a_long_recording_is_refused_alike(separate, method, fault):
    change, message = HOPELESS[fault]
    with pytest.raises(InputError, match=message):
        separate(
            None if separate is in_python else method,
            change(np.tile(material(method).x, (7, 1))),
            8000,
        )


@methods(quick=["auxiva"])
def test_the_shortest_input_gives_finite_sources(separate, method):
    x, _, rate = material(method)
    size = 20 if method in SAMPLERS else 4 if method in INSTANTANEOUS else 1024
    try:
        sources = separate(method, x[300 : 300 + size], rate)[0]
    except InputError as error:
        assert "too short" in str(error) and method not in QUICK
    else:
        assert len(sources) == size and np.isfinite(sources).all()


@methods()
@pytest.mark.parametrize("mixed", [False, True], ids=["white", "mixed"])
def test_gaussian_white_sources_are_never_a_quiet_success(separate, method, mixed):
    x, _, rate = material(method)
    x = np.random.default_rng(1).normal(size=x.shape)
    if mixed and method != "pca":  # whose components are then well defined
        x = x @ MIXING[: x.shape[1], : x.shape[1]]
    assert "cannot identify" in separate(method, np.float32(x), rate)[1]


@methods([name for name in METHODS if name not in ONE_PASS], ["auxiva"])
def test_a_fit_that_stalls_warns(separate, method):
    x, _, rate = material(method)
    fewest = int(METHODS[method].settings()["iterations"][0].least)
    said = separate(method, x, rate, iterations=fewest, tolerance=1e-9)[1]
    assert "converge" in said or "disagree" in said
