"""The table of a sweep of `configs/nsica.yaml`, and a figure of one fit."""

import argparse
from pathlib import Path

import numpy as np

import jaxbss
from experiments.nsica import scenes
from experiments.tables import heading, row


def table(folder: Path) -> None:
    """Median SI-SDR in dB and column error in degrees, at each method's best setting."""
    rows = jaxbss.sweep.read(folder).fillna({"scene.prior": "speech"})
    keys = ["scene.prior", "method", "method.share", "method.step"]
    medians = rows.groupby(keys, sort=False, dropna=False)[["settled_si_sdr", "degrees"]].median()
    heading("Scene", *rows["method"].unique())
    for name, scene in medians.groupby(keys[0], sort=False):
        best = [
            each.nlargest(1, "settled_si_sdr").dropna()
            for _, each in scene.groupby("method", sort=False)
        ]
        row(name, *(" / ".join(f"{v:.1f}" for v in each.to_numpy().ravel()) for each in best))


def draw(path: Path) -> None:
    """The Gibbs sampler's bands on scene S, with the truth dashed."""
    scene = scenes.switching("S", 0)
    result = jaxbss.separate(scene.x, "nsica-gibbs")
    order = np.argsort(scenes.pairing(scene, result.sources)[1])
    scales = (scene.sources[:, order] * np.asarray(result.sources)).mean(0)
    figure = jaxbss.mixing_paths(result.posterior.mixing, truth=scene.mixing[..., order] * scales)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of the sweep")
    folder = parser.parse_args().folder
    table(folder)
    draw(folder / "paths.png")
