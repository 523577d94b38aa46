"""Sweeps from config to table."""

import functools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import soundfile
from scipy import stats

import jaxbss
from jaxbss import InputError, loading
from jaxbss.sweep import Sweep, figures, kinds, planning, read, running
from tests.sources import amari
from tests.support import CONFIGS, RATE, si_sdr

SMALL = """
scenes: {kind: independent, samples: 500}
methods: {name: fastica, tolerance: [1e-2, 1e-6]}
seeds: 5
figures: []
"""
# Logs each run. The first time that it meets seed 3 it ends its process, as a lack of memory does.
PLUG_IN = """
import os
from pathlib import Path

def scaled(case, seed, gain=1.0, dies=False):
    if dies and seed == 3 and not Path("died").exists():
        Path("died").touch()
        os.kill(os.getpid(), 9)
    with open("log", "a") as log:
        print(seed, file=log)
    return case.references + case.mixture * gain
"""
MINE = """
scenes: {kind: independent, samples: 600000}
methods: {name: 'mine.py:scaled', dies: true}
seeds: 6
figures: []
"""


def scores(folder):
    return read(folder).drop(columns="seconds")


def command(*arguments, **environment):
    words = [sys.executable, "-m", "jaxbss", "sweep", "config.yaml", *arguments]
    return subprocess.Popen(words, env=os.environ | environment, stdout=subprocess.PIPE, text=True)


def test_rows_are_what_plain_calls_give_and_the_summary_is_their_student_interval(sweep):
    report = sweep(SMALL, "figures=[si_sdr, {x: method.tolerance, y: amari}]").run("out")
    rows = read("out")
    assert len(rows) == 10 and set(rows["status"]) == {"ok"} and (rows["seconds"] > 0).all()
    for _, row in rows.iterrows():
        case = kinds.Independent(samples=500).draw(row["seed"])
        settings = {"seed": row["seed"], "tolerance": row["method.tolerance"]}
        result = jaxbss.separate(case.mixture, "fastica", **settings)
        assert row["si_sdr"] == pytest.approx(
            si_sdr(case.references, result.sources).mean(), abs=0.01
        )
        assert row["amari"] == pytest.approx(
            amari(result.separator.unmixing, case.mixing), abs=1e-4
        )
    first = rows["si_sdr"][::2]
    high = stats.t.interval(0.95, 4, first.mean(), stats.sem(first))[1]
    assert report.summary[["si_sdr", "si_sdr_ci"]].iloc[0].sum() == pytest.approx(high, abs=1e-4)
    assert len(list(Path("out").glob("figure_*"))) == 4
    manifest = json.loads(Path("out/sweep.json").read_text())
    assert manifest["version"] == 1 and manifest["methods"][0]["contrast"] == "logcosh"
    assert {"jax", "device"} <= manifest["environments"][0].keys()


def test_a_widened_grid_reuses_runs_and_ends_as_a_whole_one(sweep, monkeypatch):
    sweep(SMALL, "seeds=70").run("whole")
    monkeypatch.setattr(running, "_alone", None)  # all must go through vmap
    sweep(SMALL, "seeds={first: 2, count: 3}", "methods.tolerance=1e-6").run("parts")
    assert sweep(SMALL, "seeds=70").run("parts").reused == 3
    pd.testing.assert_frame_equal(scores("parts"), scores("whole"), check_exact=True)
    assert sweep(SMALL, "methods.tolerance=1e-3").forecast("parts").missing == 5
    assert sweep(SMALL, "scenes.noise_db=-9").forecast("parts").missing == 10


def test_batches_are_shared_among_devices(sweep):
    sweep(SMALL, "seeds=70").run("one")
    flags = os.environ["XLA_FLAGS"] + " --xla_force_host_platform_device_count=3"
    script = (
        "from jaxbss.sweep import Sweep, running; running._alone = None;"
        "Sweep('config.yaml', ['seeds=70']).run('three')"
    )
    environment = os.environ | {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert (
        json.loads(Path("three/sweep.json").read_text())["environments"][0]["device"]["devices"]
        == 3
    )
    pd.testing.assert_frame_equal(scores("three"), scores("one"), atol=1e-3)


def test_a_batch_on_a_gpu_is_wider():
    def lanes(platform):
        plan = planning.Plan(Sweep(CONFIGS / "quick.yaml").grid, None)
        program = planning.Program([], jaxbss.AuxIVA(), None)
        return plan._lanes(program, 256_000, planning.Machine(platform, "", 1))

    assert (lanes("cpu"), lanes("gpu")) == (0, 128)


def test_a_killed_sweep_resumes_with_no_run_lost_or_done_twice(sweep):
    Path("mine.py").write_text(PLUG_IN)
    resumed = sweep(MINE, plugins=["mine.py"])
    assert command("-o", "out", "--plugin", "mine.py").wait() == -9
    assert resumed.run("out").reused == 3
    assert Path("log").read_text().split() == list("012345")
    assert read("out")["seed"].tolist() == list(range(6))
    Path("mine.py").write_text(PLUG_IN.replace("1.0", "2.0"))
    assert sweep(MINE, plugins=["mine.py"]).forecast("out").missing == 6


def test_a_change_in_a_file_that_a_plug_in_imports_is_seen(sweep):
    Path("code/parts").mkdir(parents=True)
    Path("code/mine.py").write_text(
        "from parts.gain import GAIN\n"
        "def scaled(case, seed): return case.references + GAIN * case.mixture"
    )
    Path("config.yaml").write_text("scenes: independent\nmethods: code/mine.py:scaled\nfigures: []")
    found = []
    for gain in ("0.1", "0.001"):
        Path("code/parts/gain.py").write_text(f"GAIN = {gain}")
        Sweep("config.yaml", plugins=["code/mine.py"]).run("out")
        found.append(read("out")["si_sdr"][0])
    assert found[1] > found[0] + 30
    Path("code/parts/gain.py").write_text("GAIN = (")
    with pytest.raises(InputError, match=r"SyntaxError.*gain\.py, line 1"):
        Sweep("config.yaml", plugins=["code/mine.py"])


def test_a_costs_own_parameter_is_an_axis_beside_baselines(sweep):
    Path("mine.py").write_text(
        "import jax.numpy as jnp, numpy as np\n"
        "def student(y, nu): return (nu + 1) / 2 * jnp.log1p(y**2 / nu).mean(0).sum()\n"
        "def plain(y): return np.log1p(y**2).mean()\n"
    )
    text = """
    scenes: {kind: independent, densities: laplace laplace, samples: 500}
    methods: [fobi, {name: picard, cost: "mine.py:student"}, {name: picard, cost: "mine.py:plain"}]
    figures: {x: nu}
    """
    planned = sweep(text, "methods.1.cost.nu=[0.01, 2.0]", plugins=["mine.py"])
    report, case = (
        planned.run("out"),
        kinds.Independent(densities="laplace laplace", samples=500).draw(0),
    )
    cost = functools.partial(loading.load("mine.py:student"), nu=2.0)
    expected = si_sdr(case.references, jaxbss.separate(case.mixture, "picard", cost=cost).sources)
    rows = read("out")
    assert rows["si_sdr"][2] == pytest.approx(expected.mean(), abs=0.1) != rows["si_sdr"][1]
    assert planned.forecast().compilations == 3
    assert "(mine.py, line 3)" in rows["reason"][3] and "use jax.numpy" in rows["reason"][3]
    baseline = figures.draw(report.summary, "si_sdr", "method.cost.nu").axes[0].lines[0]
    assert baseline.get_ydata()[0] == pytest.approx(rows["si_sdr"][0])


def test_a_local_cluster_listens_on_loopback_and_outlives_a_worker(sweep):
    psutil = pytest.importorskip("psutil")
    pytest.importorskip("distributed")
    Path("mine.py").write_text(PLUG_IN)
    alone = sweep(MINE, plugins=["mine.py"])
    process, hosts = command("-o", "out", "--plugin", "mine.py", "--workers", "2"), []
    while not Path("log").exists() and process.poll() is None:
        time.sleep(0.05)
    for each in (parent := psutil.Process(process.pid), *parent.children(recursive=True)):
        hosts += [c.laddr.ip for c in each.net_connections() if c.status == "LISTEN"]
    assert process.wait() == 0 and Path("died").exists()
    assert len(hosts) >= 5 and set(hosts) == {"127.0.0.1"}
    alone.run("alone")
    pd.testing.assert_frame_equal(scores("out"), scores("alone"), check_exact=True)


def test_it_joins_a_cluster_that_is_running(sweep):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=1, processes=False, **local) as cluster:
        sweep(SMALL).run("joined", scheduler=cluster.scheduler_address)
    sweep(SMALL).run("alone")
    pd.testing.assert_frame_equal(scores("joined"), scores("alone"), check_exact=True)


def test_a_folder_with_a_bad_file_and_then_a_changed_one(sweep, cli, scene):
    for name in ("=a", "b [1]", "c"):
        Path("data", name).mkdir(parents=True)
        soundfile.write(f"data/{name}/mixture.wav", scene.mixture, RATE, "FLOAT")
        for number, column in enumerate(scene.references.T, 1):
            soundfile.write(f"data/{name}/reference_{number}.wav", column, RATE, "FLOAT")
    Path("data/c/mixture.wav").write_text("not audio")
    text = "scenes: {kind: folder, path: data}\nmethods: {name: auxiva, label: '=$x^$'}"
    sweep(text)
    code, out, err = cli("sweep", "config.yaml", "-o", "out")
    rows = read("out")
    assert code == 1 and "1 of 3 runs failed" in err and "+-" in out
    assert rows["status"].tolist() == ["ok", "ok", "failed"] and "Cannot read" in rows["reason"][2]
    assert (rows["recording"][0], rows["method"][0]) == ("'=a/mixture.wav", "'=$x^$")
    expected = jaxbss.separate(scene.mixture, "auxiva", sample_rate=RATE).sources
    assert rows["si_sdr"][1] == pytest.approx(si_sdr(scene.references, expected).mean(), abs=0.01)

    shutil.copy("data/=a/mixture.wav", "data/c")
    changed, before = Path("data/b [1]/reference_1.wav"), Path("data/b [1]/reference_1.wav").stat()
    soundfile.write(changed, scene.references[::-1, 0], RATE, "FLOAT")
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    report = sweep(text).run("out")
    assert (report.reused, report.failures.total()) == (1, 0) and read("out")["si_sdr"][1] < 0


def test_other_files_and_other_sweeps_are_left_alone(sweep):
    Path("results.csv").write_text("mine")
    with pytest.raises(InputError, match="Choose another folder"):
        sweep(SMALL).run(".")
    with pytest.raises(InputError, match="Another sweep"):
        sweep(SMALL).run("out", progress=lambda _: sweep(SMALL).run("out"))
    assert Path("results.csv").read_text() == "mine"


def test_a_folder_of_format_version_1_opens(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("version_1"), tmp_path / "copy")
    stored = read(folder)
    report = Sweep(folder / "config.yaml").run(folder)
    assert report.reused == len(stored) == 4
    pd.testing.assert_frame_equal(read(folder)[stored.columns], stored)
