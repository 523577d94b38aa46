"""The table of `configs/rooms.yaml`: the default beside the peer's best setting for each class.

All of the peer's settings run on a class's first scenes, and the best of them on the rest.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments.tables import heading, row
from jaxbss.sweep import Sweep, config, read

CONFIG = Path(__file__).parents[1] / "configs" / "rooms.yaml"
SCREENED, FINALISTS = 4, 2
SETTING = ["method.algorithm", "method.window"]
LIVE = {"Live 2": 9, "Live 3": 5, "Live 4": 1}  # all the scenes that the recordings give


def results(folder: Path, scene: dict[str, Any], methods: Any, count: int) -> pd.DataFrame:
    """The rows of those methods on `count` scenes of a class. Finished runs are reused."""
    changes = {"scenes": scene, "methods": methods, "seeds.count": count, "figures": []}
    overrides = [f"{key}={json.dumps(value)}" for key, value in changes.items()]
    Sweep(CONFIG, overrides, ["experiments"]).run(folder)
    return read(folder)


def best_peer(folder: Path, scene: dict[str, Any], peer: Any, count: int) -> pd.DataFrame:
    """The rows of the setting with the best mean."""

    def leaders(rows: pd.DataFrame) -> pd.Index:
        return rows.groupby(SETTING)["si_sdr_gain"].mean().nlargest(FINALISTS).index

    first = leaders(results(folder, scene, peer, min(SCREENED, count)))
    finalists = [peer | {"algorithm": name, "window": int(window)} for name, window in first]
    rows = results(folder, scene, finalists, count)
    return rows.groupby(SETTING).get_group(leaders(rows)[0])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, help="holds finished runs")
    parser.add_argument("--classes", nargs="+", help="labels from the config; left out, all")
    parser.add_argument("--set", nargs="+", default=[], help="overrides, as for jaxbss sweep")
    options = parser.parse_args(arguments)
    whole = config.read(CONFIG, options.set)
    default, peer = whole.methods
    heading("Class", "Scenes", "Best peer", "jaxbss dB", "Peer dB", "Lead", "Over 3 dB behind")
    leads = []
    for scene in (point for entry in whole.scenes for point in config.points(entry, "scenes")):
        if (label := scene["label"]) not in (options.classes or [label]):
            continue
        count = min(whole.seeds.count, LIVE.get(label, config.MOST_RUNS))
        theirs = best_peer(options.output / "peer", scene, peer, count)
        ours = results(options.output / "jaxbss", scene, default, count)
        gains = [rows["si_sdr_gain"].to_numpy() for rows in (ours, theirs)]
        leads.append(lead := np.subtract(*gains))
        setting = ", ".join(map(str, theirs[SETTING].iloc[0]))
        row(label, count, setting, *(f"{g.mean():.1f}" for g in (*gains, lead)), (lead < -3).sum())
    every, mean = np.concatenate(leads), np.mean([lead.mean() for lead in leads])
    row("Mean of the classes", len(every), "", "", "", f"{mean:.1f}", (every < -3).sum())


if __name__ == "__main__":
    main()
