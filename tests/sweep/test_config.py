"""Reading configs, and refusing their mistakes before any work."""

from pathlib import Path

import pytest

from jaxbss import InputError

SCENES = "scenes: independent\n"
BOMB = "".join(f"  k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(30))
MERGES = "".join(f"k{n + 1}: &k{n + 1} {{<<: [{f'*k{n}, ' * 30}]}}\n" for n in range(7))
MANY = list(range(400))


def test_lists_multiply_and_paired_lists_go_in_step(sweep):
    grid = sweep(
        """
        scenes: {kind: panned, seconds: [1, 2]}
        methods:
          - {name: auxiva, model: [laplace, gauss], paired: {window: [64, 128], iterations: [5, 9]}}
          - ilrma
        seeds: {first: 7, count: 3}
        """
    ).grid
    pairs = [(point.values["window"], point.values["iterations"]) for point in grid.methods]
    assert pairs == [(64, 5), (128, 9), (64, 5), (128, 9), (None, 500)]
    assert (grid.runs, grid.seeds) == (30, range(7, 10))


def test_overrides_reach_one_entry_or_all(sweep):
    changes = "methods.tolerance=1e-3", "methods.1.iterations=[4, 5]", "seeds=2"
    grid = sweep(SCENES + "methods: [picard, jade]", *changes).grid
    found = [(point.values["tolerance"], point.values["iterations"]) for point in grid.methods]
    assert found == [(1e-3, 1000), (1e-3, 4), (1e-3, 5)] and len(grid.seeds) == 2


def test_a_dry_run_counts_runs_and_compilations_and_writes_nothing(sweep, cli):
    sweep(
        """
        scenes: {kind: independent, samples: [300, 400], noise_db: [-20, -10]}
        methods: {name: picard, tolerance: [1e-3, 1e-4, 1e-5], memory: [3, 7]}
        seeds: 5
        """
    )
    code, out, _ = cli("sweep", "config.yaml", "-o", "out", "--dry-run")
    assert (
        code == 0 and "Runs: 120" in out and "Compilations: 4" in out and not Path("out").exists()
    )


def test_a_config_as_an_editor_saves_it_is_the_same(sweep):
    text = SCENES + "methods: {name: jade, label: Müller}\n"
    expected = sweep(text).grid
    assert sweep("\ufeff" + text.replace("\n", "\r\n")).grid == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SCENES + "method: pca", "key 'method'. Did you mean 'methods'"),
        (SCENES, "methods: Field required"),
        (SCENES + "methods: [pca, {name: picard, memry: 3}]", "methods.1: .*'memory'"),
        (SCENES + "methods: {name: picard, memory: [3, -1]}", "methods.0: memory must be"),
        (SCENES + "methods: {memory: 3}", "methods.0: It needs a name"),
        (SCENES + "methods: {name: pca, iterations: []}", "methods.0.iterations must be"),
        (SCENES + "methods: {name: pca, paired: {a: [1], b: [1, 2]}}", "equally long"),
        (SCENES + "methods: {name: pca, sources: 3}", "methods.0 on scenes.0: .*3 sources"),
        (SCENES + "methods: pca\nmethods: jade", "duplicate key"),
        (SCENES + "methods: pca\nseeds: -1", "seeds.count"),
        (SCENES + "methods: pca\nfigures: {x: samples}", "figures.0: Unknown x"),
        (SCENES + "methods: pca\nmetrics: sdr", "metrics: Unknown"),
        (SCENES + "methods: [pca, jade]\nseeds: 9000000", "over the limit"),
        ("methods: pca\nscenes: {kind: simulated, t60: 9}", "scenes.0.t60: .* 1.5"),
        ("methods: pca\nscenes: {kind: independent, samples: 1e12}", "scenes.0.samples"),
        ("methods: pca\nscenes: {kind: panned, seconds: 1e9}", "scenes.0: .* values"),
        ("methods: pca\nscenes: {kind: independent, densities: laplas}", "'laplace'"),
        ("methods: pca\nscenes: {kind: folder, path: absent}", "scenes.0.path: there is no"),
        ("methods: pca\nscenes: room", "scenes.0.kind: Unknown kind"),
        ("methods: pca\nscenes:\n  kind: panned\n  k0: &k0 [1]\n" + BOMB, "aliases stand for"),
        ("k0: &k0 {a: 1}\n" + MERGES, "aliases stand for"),
        ("scenes: &loop [*loop]", "nested too deeply"),
        (
            f"scenes: {{kind: panned, seconds: {MANY}, spread_db: {MANY}}}\nmethods: {{name: pca, "
            f"tolerance: {MANY}, iterations: {MANY}}}",
            "25600000000 runs",
        ),
        ("[" * 5000, "nested too deeply"),
        ("#" * 300_000, "over the limit"),
        ("scenes: !!python/object/apply:os.getcwd []", "Cannot read"),
        ("", "must be a mapping"),
    ],
    ids=lambda value: value[-30:].encode("ascii", "ignore").decode(),
)
def test_mistakes_are_named(sweep, text, message):
    with pytest.raises(InputError, match=message):
        sweep(text).run("out")
    assert not Path("out/results.csv").exists()


def test_code_runs_only_if_the_user_names_its_file(sweep):
    Path("mine.py").write_text("open('ran', 'w').close()\ndef cube(y): return y**3\n")
    text = SCENES + "methods: {name: fastica, score: 'mine.py:cube'}"
    with pytest.raises(InputError, match=r"--plugin .*mine\.py"):
        sweep(text, plugins=["other.py"])
    assert not Path("ran").exists()
    assert sweep(text, plugins=["mine.py"]).grid.runs == 1
    with pytest.raises(InputError, match=r"methods\.0: .* is called as"):
        sweep(SCENES + "methods: 'mine.py:cube'", plugins=["mine.py"])
