"""The configs that come with the project, and the check of a device."""

import subprocess
import sys

import pytest

from jaxbss.sweep import Sweep, read
from tests.support import CONFIGS


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.stem)
def test_each_is_valid(path, request, monkeypatch):
    if "$JAXBSS_DATA" in path.read_text("utf-8"):
        monkeypatch.setenv("JAXBSS_DATA", str(request.getfixturevalue("data")))
    assert Sweep(path, plugins=["experiments"]).grid.runs > 1


def test_the_oracle_leads_the_baselines_under_drift(tmp_path):
    overrides = [
        "scenes={kind: 'experiments.nsica.grid:Switching', prior: [S, U]}",
        "methods.0={name: 'experiments.nsica.grid:oracle'}",
        "seeds=1",
        "figures=[]",
    ]
    report = Sweep(CONFIGS / "nsica.yaml", overrides, ["experiments"]).run(tmp_path)
    scores = read(tmp_path).query("`scene.prior` == 'S'")["settled_si_sdr"]
    assert not report.failures and scores[0] > 22 > scores[1:].max() > 5


def test_the_device_check_needs_no_files_configs_or_cluster():
    script = """
import sys
sys.modules.update(dict.fromkeys(["soundfile", "pydantic", "dask", "pandas"]))
from experiments.devices import main
sys.exit(main(["--methods", "sobi", "--batch", "2"]))
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=CONFIGS.parent, text=True)
    assert "| sobi |" in output and "agrees" in output
