"""Long files through the command line, talkers who move, and `online-iva`."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import jaxbss
from experiments.suite import RATE
from experiments.tables import heading, row
from experiments.timing import timed, whole_process
from jaxbss.io import audio
from jaxbss.sweep.audio import Measured

SEEDS = range(100, 110)


def room(data: Path, **keys: object) -> Measured:
    """Scenes of the held-out talkers."""
    return Measured(talkers=data / "speech", held_out=True, responses=data / "rir", **keys)


def score(references: np.ndarray, estimates: np.ndarray, span: slice) -> float:
    """The mean SI-SDR in `span`, with the outputs paired as they are over the first 20 s."""
    estimates = np.asarray(estimates)
    order = np.asarray(jaxbss.metrics.match(references[: 20 * RATE], estimates[: 20 * RATE]))
    pairs = zip(references[span].T, estimates[span, order].T, strict=True)
    return float(np.mean([jaxbss.metrics.si_sdr(*pair) for pair in pairs]))


def files(data: Path, minutes: list[int]) -> None:
    """Two talkers at four microphones and 48 kHz: one minute, repeated."""
    minute = room(data, microphones=4, sample_rate=48_000, seconds=60).draw(SEEDS[0]).mixture
    heading("Minutes", "Seconds", "Peak GB")
    for count in minutes:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "long.wav")
            with audio.writing(path, 48_000, count * len(minute), 4) as append:
                for _ in range(count):
                    append(minute)
            run = whole_process(["-m", "jaxbss", "separate", path, "-o", scratch], Path(scratch))
            row(count, f"{run.seconds:.0f}", f"{run.peak:.2f}")


def moves(data: Path) -> None:
    """In 64 s, the second talker changes place after 33. Mean dB from 10 s later to the end."""
    scores, move = [], 33 * RATE
    later = slice(move + 10 * RATE, None)
    for seed in SEEDS:
        filters = room(data).filters(3, np.random.default_rng(seed))
        dry = room(data, seconds=64).clips(data / "speech", 2, np.random.default_rng(seed))
        before, after = (
            jaxbss.scenes.convolutive(dry, filters[:, places], balance=True, noise_db=-40)
            for places in ([0, 1], [0, 2])
        )
        x = np.r_[before.mixture[:move], after.mixture[move:]]
        references = np.r_[before.references[:move], after.references[move:]]
        found = [jaxbss.separate(each, sample_rate=RATE).sources for each in (x, after.mixture)]
        excerpt = jaxbss.separate(after.mixture[-30 * RATE :], sample_rate=RATE).sources
        tail = slice(later.start - 34 * RATE, None)
        scores.append(
            [
                score(references, found[0], later),
                score(after.references, found[1], later),
                score(after.references[-30 * RATE :], excerpt, tail),
            ]
        )
    heading("After a move", "Never moved", "Never moved, last 30 s alone", "Worst loss")
    loss = np.max(np.array(scores) @ [-1, 1, 0])
    row(*(f"{value:.1f}" for value in (*np.mean(scores, 0), loss)))


def online(data: Path) -> None:
    """Mean dB over the second 10 s, the time of a step, and an hour with a long silence."""
    method, scores = jaxbss.OnlineIVA(), []
    for case in map(room(data, seconds=20).draw, SEEDS):
        fits = [("online-iva", "gauss"), ("auxiva", "gauss"), ("auxiva", "laplace")]
        found = [jaxbss.separate(case.mixture, m, model=k, window=2048).sources for m, k in fits]
        scores.append([score(case.references, each, slice(10 * RATE, None)) for each in found])
    heading("online-iva", "auxiva, gauss", "auxiva, laplace")
    row(*(f"{value:.1f}" for value in np.mean(scores, 0)))

    start = method.init(2, RATE)
    heading("Block", "Step ms", "Share of its duration")
    for size in (160, 512, 4096):

        def stream(size: int = size) -> jaxbss.Stream:
            state = start
            for block in case.mixture[: 75 * size].reshape(-1, size, 2):
                state = state.step(block)[0]
            return state

        seconds = timed(stream).warm / 75
        row(size, f"{1000 * seconds:.2f}", f"{seconds * RATE / size:.1%}")

    state = start
    for block in [case.mixture] * 90 + [0 * case.mixture] * 30 + [case.mixture] * 90:
        state, sources = state.step(block)
        if not np.isfinite(sources).all():
            raise FloatingPointError("online-iva is not finite")
    end = score(case.references[: -state.latency], sources[state.latency :], slice(None))
    print(f"\nAfter an hour, and a long silence: {end:.1f} dB, from {scores[-1][0]:.1f}.")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["files", "moves", "online"])
    parser.add_argument("--data", type=Path, required=True, help="real speech and rooms")
    parser.add_argument("--minutes", type=int, nargs="+", default=[10, 60])
    options = parser.parse_args(arguments)
    if options.table == "files":
        files(options.data, options.minutes)
    else:
        {"moves": moves, "online": online}[options.table](options.data)


if __name__ == "__main__":
    main()
