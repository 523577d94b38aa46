"""That the pages of published experiments are written. The targets are in tests/methods."""

import pytest

from experiments import reproduction
from experiments.paper import __main__ as paper
from experiments.thesis import __main__ as thesis


@pytest.mark.parametrize(
    ("study", "names", "figures"),
    [
        (thesis, ["contour", "segmentation", "solvers"], {"4.11", "6.1", "6.2", "6.3"}),
        (paper, ["spectra"], {"spectra"}),
    ],
    ids=["thesis", "paper"],
)
def test_a_page_shows_the_figures_that_were_drawn(tmp_path, capsys, study, names, figures):
    arguments = ["-o", str(tmp_path), "--runs", "2", "--only", *names]
    reproduction.main(study.TITLE, study.EXPERIMENTS, arguments)
    page = (tmp_path / "README.md").read_text("utf-8")
    assert page.strip() == capsys.readouterr().out.strip() and "nan" not in page.split()
    assert {path.name for path in tmp_path.glob("*.png")} == {f"figure_{n}.png" for n in figures}
    assert all(f"(figure_{number}.png)" in page for number in figures)
