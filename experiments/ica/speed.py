"""Warm time and quality beside each peer; many small problems in one `vmap`; peak memory."""

import argparse
import concurrent.futures
import functools
import multiprocessing
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.optimize import minimize_scalar

import jaxbss
from experiments.ica import peers, scenes
from experiments.tables import heading, row
from experiments.timing import peak_bytes, timed

SIZES = ["4x1000", "16x20000", "eeg", "64x100000", "128x500000"]
# The threads of NumPy's BLAS spin for a while after a call, and would slow the next contestant.
_REST = 0.3


class Contest(NamedTuple):
    """A method and its settings, the peer that does the same, and the data's type for both."""

    method: str
    settings: dict[str, Any]
    peer: Callable[[np.ndarray, int], np.ndarray]
    dtype: type = np.float64


def _picard(orthogonal: bool) -> Contest:
    settings = {"tolerance": 1e-6, "orthogonal": orthogonal, "extended": True}
    return Contest("picard", settings, functools.partial(peers.picard, **settings))


_FASTICA = Contest("fastica", {"tolerance": 1e-4}, functools.partial(peers.fastica, tolerance=1e-4))
CONTESTS = {
    "picard": _picard(True),
    "picard-free": _picard(False),
    "fastica": _FASTICA,
    "fastica-float32": _FASTICA._replace(dtype=np.float32),
    "infomax": Contest("infomax", {}, functools.partial(peers.infomax, extended=True)),
}


def surprise(unmixing: np.ndarray, x: np.ndarray) -> float:
    """The negative log-likelihood per sample under extended infomax's densities, at best scales."""
    unmixing = np.asarray(unmixing, float)
    grid = np.linspace(-12, 12, 4001)

    def of(output: np.ndarray, sign: int) -> float:
        def energy(y: np.ndarray) -> np.ndarray:
            return y * y / 2 + sign * np.logaddexp(y, -y)

        best = minimize_scalar(lambda s: energy(np.exp(s) * output).mean() - s, (-1, 1), tol=1e-4)
        return best.fun + np.log(np.trapezoid(np.exp(-energy(grid)), grid))

    outputs = unmixing @ (x - x.mean(0)).T
    deviations = outputs.std(1, keepdims=True)
    each = sum(min(of(output, 1), of(output, -1)) for output in outputs / deviations)
    return each - np.linalg.slogdet(unmixing / deviations)[1]


def race(name: str, size: str, options: argparse.Namespace) -> None:
    """Print mean seconds, and mean Amari distance or for real data `surprise`, over the seeds."""
    contest, results, first = CONTESTS[name], [], None
    separate = functools.partial(jaxbss.separate, method=contest.method, **contest.settings)
    if options.jit:
        separate = jax.jit(separate, static_argnames="sources")
    for seed in options.seeds:
        x, mixing = scenes.named(size, seed, options.data)
        x = x.astype(contest.dtype)
        repeats = 21 if x.size < 1e5 else 3 if x.size < 2e6 else 1
        call = functools.partial(separate, x, seed=seed, sources=x.shape[1])
        time.sleep(_REST)
        ours, peer = timed(call, repeats), functools.partial(contest.peer, x, seed)
        theirs = timed(peer, repeats if x.size < 5e5 else 0)
        first = first or ours.first
        qualities = [
            surprise(unmixing, x) if mixing is None else jaxbss.metrics.amari(unmixing, mixing)
            for unmixing in (ours.result.separator.unmixing, theirs.result)
        ]
        results.append([ours.warm, theirs.warm, *qualities])
    ours, theirs, *qualities = np.mean(results, 0)
    cells = [f"{quality:.4f}" for quality in qualities]
    row(name, size, f"{first:.1f}", f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.1f}x", *cells)


def beside_peers(options: argparse.Namespace) -> None:
    heading("Method", "Data", "First s", "Warm s", "Peer s", "Speed-up", "Ours", "Peer's")
    for name in options.contests:
        for size in options.sizes:
            if size != "eeg" or options.data:
                race(name, size, options)


def same_start(options: argparse.Namespace) -> None:
    """Both Picards from the same rotation of the same white data."""
    heading("Orthogonal", "Data", "Same components", "Warm s", "Peer s", "Speed-up")
    for size in options.sizes:
        for orthogonal in (True, False):
            results = []
            for seed in options.seeds:
                x = scenes.named(size, seed, options.data).x
                white = (x - x.mean(0)) @ peers.whitener(x)
                start = np.linalg.qr(np.random.default_rng(seed).normal(size=[x.shape[1]] * 2))[0]
                extended = orthogonal or size != "eeg"
                settings = {"orthogonal": orthogonal, "extended": extended, "initial": start}
                time.sleep(_REST)
                ours = timed(functools.partial(jaxbss.separate, white, "picard", **settings), 3)
                theirs = timed(functools.partial(peers.picard_from, white, **settings), 0)
                distance = jaxbss.metrics.amari(
                    ours.result.separator.unmixing, np.linalg.inv(theirs.result)
                )
                results.append([distance < 5e-3, ours.warm, theirs.warm])
            same, ours, theirs = np.mean(results, 0)
            count = f"{round(same * len(results))} of {len(results)}"
            row(orthogonal, size, count, f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.1f}x")


def batched(options: argparse.Namespace) -> None:
    heading("Method", "Problems", "Warm s", "scikit-learn loop s", "Speed-up", "Ours", "Peer's")
    for size in options.sizes:
        problems = [scenes.named(size, options.seeds[0] + index) for index in range(options.batch)]
        batch, mixings = (jax.numpy.asarray(np.stack(part)) for part in zip(*problems, strict=True))
        theirs = timed(lambda problems=problems: [_FASTICA.peer(p.x, 0) for p in problems], 1)
        time.sleep(_REST)
        for method, settings, *_ in (_FASTICA, CONTESTS["picard"]):
            one = functools.partial(
                jaxbss.separate, method=method, sources=batch.shape[2], **settings
            )
            ours = timed(functools.partial(jax.jit(jax.vmap(one)), batch), 9)
            qualities = [
                f"{jax.vmap(jaxbss.metrics.amari)(unmixing, mixings).mean():.4f}"
                for unmixing in (ours.result.separator.unmixing, np.stack(theirs.result))
            ]
            times = f"{ours.warm:.3g}", f"{theirs.warm:.3g}", f"{theirs.warm / ours.warm:.0f}x"
            row(method, f"{options.batch} of {size}", *times, *qualities)


def _footprint(method: str, size: str) -> tuple[float, float, float]:
    """Seconds for the first call and a warm one, and the added peak memory over the data's."""
    channels, samples = map(int, size.split("x"))
    random = np.random.default_rng(0)
    mixing = random.normal(size=(channels, channels)).astype(np.float32)
    x = np.empty((samples, channels), np.float32)
    for part in np.array_split(x, 100):  # so that making it sets no peak of its own
        levels = random.uniform(0.5, 2, channels)
        part[:] = (random.laplace(size=part.shape) * levels).astype(np.float32) @ mixing
    jax.numpy.zeros(1).block_until_ready()
    before = peak_bytes()
    with warnings.catch_warnings(action="ignore"):
        first, warm, _ = timed(lambda: float(jaxbss.separate(x, method).sources[0, 0]), 1)
    return first, warm, (peak_bytes() - before) / x.nbytes


def footprint(options: argparse.Namespace) -> None:
    heading("Method", "Data", "First s", "Warm s", "Added memory, over the data's")
    for size in options.sizes:
        for method in options.methods:
            with concurrent.futures.ProcessPoolExecutor(
                1, multiprocessing.get_context("spawn")
            ) as process:
                first, warm, ratio = process.submit(_footprint, method, size).result()
            row(method, size, f"{first:.1f}", f"{warm:.3g}", f"{ratio:.1f}x")


def peak_share(options: argparse.Namespace) -> None:
    """An iteration's two products, as a share of the rate of one large square product."""
    square = jax.numpy.ones((2048, 2048))
    with jax.default_matmul_precision("highest"):
        peak = 2 * 2048**3 / timed(functools.partial(jax.jit(lambda a: a @ a), square), 9).warm
    heading("Method", "Data", "Iteration ms", "GFLOP/s", f"Share of {peak / 1e9:.0f}")
    for size in options.sizes:
        x = scenes.named(size, 0, options.data).x.astype(np.float32)
        time.sleep(_REST)
        for method in ("fastica", "picard"):
            fit = functools.partial(
                jaxbss.separate, x, method, tolerance=0, initial=np.eye(x.shape[1])
            )
            more = max(int(3e8 / x.size), 20)
            few, many = (timed(functools.partial(fit, iterations=2 + n), 3).warm for n in (0, more))
            rate = 4 * x.size * x.shape[1] / (seconds := (many - few) / more)
            row(method, size, f"{1e3 * seconds:.3g}", f"{rate / 1e9:.0f}", f"{rate / peak:.0%}")


TABLES = {
    "peers": beside_peers,
    "same-start": same_start,
    "vmap": batched,
    "memory": footprint,
    "peak": peak_share,
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--data", type=Path, help="the folder that holds the EEG")
    parser.add_argument("--sizes", nargs="+", default=SIZES, help="eeg, or CHANNELSxSAMPLES")
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
    parser.add_argument("--contests", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    parser.add_argument("--methods", nargs="+", default=["picard", "fastica", "infomax"])
    parser.add_argument("--batch", type=int, default=1000, help="problems in a vmap")
    parser.add_argument("--jit", action="store_true", help="put the whole call under jax.jit")
    options = parser.parse_args(arguments)
    with warnings.catch_warnings(action="ignore"):
        TABLES[options.table](options)


if __name__ == "__main__":
    main()
