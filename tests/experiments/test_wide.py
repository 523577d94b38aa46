"""That the wide benchmark runs, scores what it times, and resumes. Nothing asserts a time."""

import pandas as pd

from experiments.wide.__main__ import main


def test_a_method_and_its_peer_are_measured_once(tmp_path, capsys):
    path = tmp_path / "wide.csv"
    arguments = ["-o", str(path), "--methods", "fastica", "--sizes", "small"]
    for _ in range(2):
        main([*arguments, "--interfaces", "call", "peer"])
    rows = pd.read_csv(path)
    assert list(rows["interface"]) == ["call", "peer"] and (rows["si_sdr"] > 15).all()
    assert capsys.readouterr().out.count("| `fastica` |") == 2
