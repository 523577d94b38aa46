"""Run experiments that repeat published ones, and gather their tables and figures in one page."""

import argparse
import textwrap
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import jaxbss


class Study:
    """What an experiment is given: its data, its draws, and the page that it adds to."""

    def __init__(self, folder: Path, data: Path | None, seed: int, most_runs: int | None) -> None:
        self.folder, self.data, self.seed, self.most_runs = folder, data, seed, most_runs
        self.lines: list[str] = []
        self.random = np.random.default_rng(seed)

    def begin(self, experiment: Callable[["Study"], None]) -> None:
        """Start its section, with draws that do not depend on which others ran."""
        self.random = np.random.default_rng([self.seed, *experiment.__name__.encode()])
        title, _, method = (experiment.__doc__ or "").partition("\n")
        self.say(f"## {title}\n\n{textwrap.dedent(method).strip()}")

    def runs(self, usual: int) -> range:
        """The repetitions of an experiment that would have `usual` of them."""
        return range(min(usual, self.most_runs or usual))

    def say(self, text: str) -> None:
        """Add a paragraph, and print it."""
        self.lines += [text, ""]
        print(text, end="\n\n", flush=True)
        (self.folder / "README.md").write_text("\n".join(self.lines), "utf-8")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Add a table. Arrays become their values to one decimal, between slashes."""
        lines = [header, ["---"] * len(header), *rows]
        self.say("\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines))

    def figure(self, number: str, published: str, rows: int = 1, columns: int = 1) -> "Sheet":
        """A figure to draw on inside `with`, under a title that says what was published."""
        return Sheet(self, number, published, rows, columns)


class Sheet:
    """Gives axes `(rows, columns)`, and saves them on leaving."""

    def __init__(self, study: Study, number: str, published: str, rows: int, columns: int) -> None:
        self.study, self.number = study, number
        size = max(7, 3.2 * columns), 1.2 + (3.2 if rows == 1 else 1.9 * rows)
        self.figure = Figure(figsize=size, layout="constrained")
        title = textwrap.fill(f"Figure {number}. Published: {published}", int(11 * size[0]))
        self.figure.suptitle(title, fontsize=10)
        self.axes = self.figure.subplots(rows, columns, squeeze=False)

    def __enter__(self) -> np.ndarray:
        return self.axes

    def __exit__(self, *error: object) -> None:
        name = f"figure_{self.number}.png"
        self.figure.savefig(self.study.folder / name, dpi=100)
        self.study.say(f"![Figure {self.number}]({name})")


def _cell(value: object) -> str:
    if isinstance(value, str | int):
        return str(value)
    return " / ".join(f"{number:z.1f}" for number in np.atleast_1d(np.asarray(value, float)))


def main(
    title: str, experiments: Sequence[Callable[[Study], None]], arguments: list[str] | None = None
) -> None:
    """The command line of a set of experiments."""
    by_name = {experiment.__name__: experiment for experiment in experiments}
    parser = argparse.ArgumentParser(description=title)
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    parser.add_argument("-o", "--output", type=Path, required=True, help="a folder for the page")
    parser.add_argument("--data", type=Path, help="recordings; without it, talkers are generated")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, help="the most repetitions of any experiment")
    options = parser.parse_args(arguments)
    options.output.mkdir(parents=True, exist_ok=True)
    study = Study(options.output, options.data, options.seed, options.runs)
    study.say(f"# {title}")
    with warnings.catch_warnings():
        # Fits that fail are part of what is measured.
        warnings.simplefilter("ignore", jaxbss.SeparationWarning)
        for name in options.only:
            study.begin(by_name[name])
            by_name[name](study)
