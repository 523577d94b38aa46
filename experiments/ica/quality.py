"""Mean Amari distance on sources that a fixed density suits badly, beside FastICA."""

import argparse
import warnings

import numpy as np

import jaxbss
from experiments.ica import peers, scenes
from experiments.tables import heading, row

MIXES = [
    ("exponential", "bimodal", "student"),
    ("gamma", "lopsided", "gaussian"),
    ("exponential", "gamma", "bimodal", "flat-topped"),
    ("exponential", "gamma", "bimodal", "lopsided", "trimodal", "student", "flat-topped"),
    ("laplace", "uniform", "laplace", "uniform"),
]
METHODS = ("mutual-information", "picard", "jade", "comon")


def distances(
    densities: tuple[str, ...], samples: int, seeds: range, methods: tuple[str, ...]
) -> np.ndarray:
    """The mean for each of `methods`, and then for the peer."""
    found = []
    for seed in seeds:
        x, mixing = scenes.mixed(densities, samples, seed)
        with warnings.catch_warnings(action="ignore"):
            unmixings = [jaxbss.separate(x, method).separator.unmixing for method in methods]
            unmixings.append(peers.fastica(x, seed, 1e-4))
        found.append([jaxbss.metrics.amari(unmixing, mixing) for unmixing in unmixings])
    return np.mean(found, 0)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=5000)
    parser.add_argument(
        "--seeds", nargs=2, type=int, default=[100, 140], help="first, and past the last"
    )
    options = parser.parse_args(arguments)
    heading("Sources", *METHODS, "FastICA", "Ratio")
    for densities in MIXES:
        means = distances(densities, options.samples, range(*options.seeds), METHODS)
        row(", ".join(densities), *(f"{mean:.4f}" for mean in means), f"{means[0] / means[-1]:.2f}")


if __name__ == "__main__":
    main()
