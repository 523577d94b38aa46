"""Median SI-SDR in dB and column error in degrees on each scene, and a figure of one fit."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

import jaxbss
from experiments.nsica import baselines, scenes
from experiments.nsica.scenes import SETTLING, Scene
from experiments.tables import heading, row


def fitted(scene: Scene, method: str, **settings: object) -> baselines.Estimate:
    result = jaxbss.separate(scene.x, method, sources=scene.sources.shape[1], **settings)
    return np.asarray(result.sources), np.asarray(result.separator.mixing)


def contestants(
    name: str, samples: int
) -> dict[str, tuple[int, list[Callable[[Scene], baselines.Estimate]]]]:
    """For each label the samples that are not scored, and variants of which the best counts."""
    switching = name == "on-off"
    ours = {
        "Gibbs": (0, [lambda scene: fitted(scene, "nsica-gibbs", switching=switching)]),
        "Filter": (SETTLING, [lambda scene: fitted(scene, "nsica-smc", switching=switching)]),
        "Oracle": (0, [baselines.oracle]),
    }
    if name == "U":  # the others need as many channels as sources
        return ours
    windows, steps = [samples * tenths // 10 for tenths in (2, 3, 4)], (0.003, 0.01, 0.03)
    return ours | {
        "Static FastICA": (0, [lambda scene: baselines.windowed_fastica(scene, samples)]),
        "Windowed FastICA": (
            0,
            [lambda scene, w=w: baselines.windowed_fastica(scene, w) for w in windows],
        ),
        "EASI": (
            SETTLING,
            [
                lambda scene, s=s: baselines.easi(scene, s * 1000 / samples, name == "B")
                for s in steps
            ],
        ),
    }


def score(scene: Scene, estimate: baselines.Estimate, skip: int) -> tuple[float, float]:
    decibels, order = scenes.pairing(scene, estimate[0], skip)
    return decibels, scenes.angle(scene, estimate[1], order, skip)


def draw(path: Path) -> None:
    """The Gibbs sampler's bands on scene S, with the truth dashed."""
    scene = scenes.switching("S", 0)
    result = jaxbss.separate(scene.x, "nsica-gibbs")
    order = np.argsort(scenes.pairing(scene, result.sources)[1])
    scales = (scene.sources[:, order] * np.asarray(result.sources)).mean(0)
    figure = jaxbss.mixing_paths(result.posterior.mixing, truth=scene.mixing[..., order] * scales)
    figure.savefig(path, dpi=110)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", nargs="+", default=[*scenes.PRIORS, "speech"])
    parser.add_argument(
        "--seeds", nargs=2, type=int, default=[100, 120], help="first, and past the last"
    )
    parser.add_argument("--data", type=Path, help="real speech; synthetic if left out")
    parser.add_argument("--figure", type=Path, help="where to draw one fit")
    options = parser.parse_args(arguments)
    labels = list(contestants("S", 1000))
    heading("Scene", *labels)
    for name in options.scenes:
        drawn = [
            scenes.speech(seed, options.data) if name == "speech" else scenes.switching(name, seed)
            for seed in range(*options.seeds)
        ]
        cells = dict.fromkeys(labels, "")
        for label, (skip, variants) in contestants(name, len(drawn[0].x)).items():
            with warnings.catch_warnings(action="ignore"):
                medians = [
                    np.median([score(s, variant(s), skip) for s in drawn], 0)
                    for variant in variants
                ]
            cells[label] = "{:.1f} / {:.1f}".format(*max(medians, key=lambda median: median[0]))
        row(name, *cells.values())
    if options.figure:
        draw(options.figure)


if __name__ == "__main__":
    main()
