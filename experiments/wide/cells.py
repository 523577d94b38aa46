"""Measure one method through one interface, in new processes on JAX's default device."""

import functools
import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxbss
from experiments.timing import Process, peak_bytes, timed, whole_process
from experiments.wide import peers
from experiments.wide.problems import Problem, family_of
from jaxbss.checks import choose_method
from jaxbss.loading import value_of

BATCH = 4


class Figures(NamedTuple):
    """Seconds for the first use and a later one, peak GB, and mean SI-SDR in dB."""

    first: float
    warm: float
    peak: float
    si_sdr: float = np.nan


class Cell(NamedTuple):
    """What to measure, an empty folder to do it in, and the most seconds for a process."""

    method: str
    size: str
    folder: Path = Path()
    limit: float = 0

    @property
    def problem(self) -> Problem:
        """The input, for any seed."""
        method = choose_method(value_of(self.method), None, 0)
        return Problem(family=family_of(method), size=self.size)

    def run(self, *command: object) -> Process:
        """`python COMMAND`."""
        return whole_process(command, self.folder, self.limit)

    def saved(self) -> Path:
        """The input as a file."""
        from jaxbss.io import audio

        case = self.problem.draw(0)
        if case.sample_rate is None:
            np.save(path := self.folder / "input.npy", case.mixture)
        else:
            audio.write(path := self.folder / "input.wav", case.mixture, int(case.sample_rate))
        return path


def in_this_process(cell: Cell, interface: str) -> Figures:
    """A plain `call`, a `vmap` whose warm time is for one member, or a `grad`."""
    cases = [cell.problem.draw(seed) for seed in range(BATCH if interface == "vmap" else 1)]
    x, references, rate, *_ = cases[0]
    options = {"sources": x.shape[1], "sample_rate": rate}

    def separate(x: jax.Array) -> jax.Array:
        return jaxbss.separate(x, value_of(cell.method), **options).sources

    call, argument = {
        "call": (separate, x),
        "vmap": (jax.jit(jax.vmap(separate)), np.array([case.mixture for case in cases])),
        "grad": (jax.jit(jax.grad(lambda x: abs(separate(x)).mean())), x),
    }[interface]
    first, warm, result = timed(lambda: call(argument), 15, patience=1.5)
    if not np.isfinite(result).all():
        raise FloatingPointError("The result is not finite.")
    figures = Figures(first, warm / len(cases), peak_bytes() / 1e9)
    return figures._replace(si_sdr=_score(references, result)) if interface == "call" else figures


def _score(references: np.ndarray, sources: Any) -> float:
    return float(jaxbss.metrics.si_sdr(references, sources).mean())


def _python(interface: str, cell: Cell) -> Figures:
    return Figures(*json.loads(cell.run("-m", __name__, *cell[:2], interface).output))


def _twice(cell: Cell, *arguments: object) -> Figures:
    """Whole processes: with an empty compilation cache, and again."""
    first, again = (cell.run("-m", "jaxbss", *arguments, "-o", cell.folder / n) for n in "ab")
    return Figures(first.seconds, again.seconds, first.peak)


def _command(cell: Cell) -> Figures:
    count = cell.problem.draw(0).mixture.shape[1]
    return _twice(cell, "separate", cell.saved(), "--method", cell.method, "--sources", count)


def _sweep(cell: Cell) -> Figures:
    scene = {"kind": f"{Problem.__module__}:Problem", **dict(cell.problem)}
    (path := cell.folder / "config.yaml").write_text(json.dumps({"scenes": scene, "seeds": BATCH}))
    options = "--plugin", "experiments", "--set", f"methods={cell.method}"
    return _twice(cell, "sweep", path, *options)


def _peer(whole: bool, cell: Cell) -> Figures:
    import soundfile

    given = cell.saved()
    result = cell.folder / ("result.csv" if given.suffix == ".npy" else "result.wav")
    process = cell.run("-m", peers.__name__, cell.method, given, result, 0 if whole else 15)
    if whole:
        return Figures(process.seconds, process.seconds, process.peak)
    sources = (
        np.loadtxt(result, delimiter=",") if given.suffix == ".npy" else soundfile.read(result)[0]
    )
    # TRINICON's outputs are filtered, which SI-SDR would count against it.
    scored = peers.PEERS[cell.method] is not peers.trinicon
    score = _score(cell.problem.draw(0).references, sources) if scored else np.nan
    return Figures(*map(float, process.output.split()), process.peak, score)


INTERFACES: dict[str, Callable[[Cell], Figures]] = {
    **{name: functools.partial(_python, name) for name in ("call", "vmap", "grad")},
    "cli": _command,
    "sweep": _sweep,
    "peer": functools.partial(_peer, False),
    "peer-script": functools.partial(_peer, True),
}


def applies(cell: Cell, interface: str) -> bool:
    """Whether the method has that interface, or a peer."""
    if interface.startswith("peer"):
        return cell.method in peers.PEERS
    return interface != "grad" or cell.problem.family != "drifting"


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):  # the score shows a poor fit
        print(json.dumps(in_this_process(Cell(*sys.argv[1:3]), sys.argv[3])))
