"""Whole-process time and memory of `jaxbss sweep`, beside a plain loop over the peer."""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from experiments.tables import heading, row
from experiments.timing import whole_process

CONFIGS = {
    "ica": "scenes: {kind: independent, sources: 4, samples: 1000}\nmethods: fastica",
    "audio": """
scenes: {kind: filters, seconds: 2, sample_rate: 8000}
methods: {name: auxiva, window: 512, iterations: 50, tolerance: 0}""",
}


def loop(path: Path, runs: int) -> None:
    """The same scenes through scikit-learn or pyroomacoustics, scored in NumPy."""
    from jaxbss.sweep import Sweep, grid

    scene = grid.scene_of(Sweep(path).grid.scenes[0])
    scores = []
    for seed in range(runs):
        case = scene.draw(seed)
        if case.sample_rate:
            from experiments import peer

            found = peer.separate("auxiva", case.mixture, 2, 512)
        else:
            from sklearn.decomposition import FastICA

            with warnings.catch_warnings(action="ignore"):
                found = FastICA(random_state=seed).fit_transform(case.mixture)
        shares = (
            np.corrcoef(case.references.T, found.T)[: found.shape[1], found.shape[1] :] ** 2
        ).max(1)
        scores.append(10 * np.log10(shares / (1 - shares)).mean())
    print(f"The peer's mean SI-SDR: {np.mean(scores):.2f} dB")


def overhead(path: Path, runs: int) -> None:
    """Print where a warm sweep's time goes."""
    import jaxbss
    from jaxbss.sweep import Sweep, running

    sweep = Sweep(path, [f"seeds={runs}", "figures=[]"])
    sweep.run(path.parent / "warming")
    began = time.perf_counter()
    mean = sweep.run(path.parent / "warm").summary["si_sdr"][0]
    whole, began = time.perf_counter() - began, time.perf_counter()
    for seed in range(runs):
        running.draw(sweep.grid.scenes[0], seed)
    scenes, solver = (
        time.perf_counter() - began,
        jaxbss.sweep.read(path.parent / "warm")["seconds"].sum(),
    )
    print(
        f"Warm: {whole:.2f} s, of which {solver:.2f} solving and {scenes:.2f} making scenes."
        f" Mean SI-SDR: {mean:.2f} dB"
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem", choices=CONFIGS)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        folder, path = Path(scratch), Path(scratch, "config.yaml")
        path.write_text(CONFIGS[options.problem])
        sweep = ["-m", "jaxbss", "sweep", path, "--set", f"seeds={options.runs}", "-o"]

        def report(label: str, *command: object) -> None:
            # A few random matrices in 100,000 are singular, and those runs fail.
            seconds, peak, output = whole_process(command, folder, check=False)
            row(label, f"{seconds:.1f}", f"{peak:.2f}", output.splitlines()[-1].partition(": /")[0])

        heading("Command", "Seconds", "Peak GB", "Last line")
        for label, output in {
            "First ever": "a",
            "Compiled before": "b",
            "Resumed when done": "b",
        }.items():
            report(label, *sweep, folder / output)
        if not options.no_peer:
            script = f"from experiments.sweeps import loop; loop({str(path)!r}, {options.runs})"
            report("The peer's loop", "-c", script)
            overhead(path, options.runs)


if __name__ == "__main__":
    main()
