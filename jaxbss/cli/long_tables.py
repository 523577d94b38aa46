"""`separate` and `apply` on a `.npy` table too large to hold, which is mapped."""

from typing import Any, NamedTuple

import numpy as np

from jaxbss.cli import inputs
from jaxbss.cli.fitting import Fitting, fit
from jaxbss.cli.inputs import Files, Input
from jaxbss.cli.outputs import Destination, Writer
from jaxbss.cli.progress import progress_bar
from jaxbss.cli.writing import Separated, model_writers
from jaxbss.methods.base import Method
from jaxbss.separators.base import Separator

_EXCERPT, _BLOCK, _STRETCHES = 2**23, 2**21, 64


class Rows(NamedTuple):
    """A large `.npy` table, and where its results go."""

    files: Files
    x: Any  # tables.Mapped
    destination: Destination
    exclude: list[int]

    def separate(self, fitting: Fitting, method: Method, title: str | None) -> None:
        """Fit to stretches from all over the table, and write the sources of all of it."""
        rate = self.files.sample_rate
        given, rows = self._excerpt(())
        # Masking each join keeps a filter from running across it.
        mask = np.diff(rows, prepend=-1) != 1
        for span in inputs.spans(fitting.mask, self.x.shape[0], rate):
            mask |= (rows >= span.start) & (rows < span.stop)
        result = fit(given, fitting, mask)
        others = model_writers(result, given, title and f"An excerpt of {title}")
        self._write(result.separator, given, others)

    def apply(self, separator: Separator) -> None:
        """Write what a saved separator gives."""
        self._write(separator, self._excerpt(getattr(separator, "names", ()))[0], {})

    def _excerpt(self, fitted: Any) -> tuple[Input, np.ndarray]:
        samples, columns = self.x.shape
        size = max(_EXCERPT // columns, 30 * columns**2 // 8) // _STRETCHES
        starts = np.unique(np.linspace(0, max(samples - size, 0), _STRETCHES).astype(int))
        rows = np.unique(np.minimum(starts[:, None] + np.arange(size), samples - 1))
        table = self.x.table(rows, self.files.columns, fitted)
        return inputs.of_table(self.files, table), rows

    def _write(self, separator: Separator, excerpt: Input, others: dict[str, Writer]) -> None:
        from jaxbss.io import frames

        sheets = Separated.of(excerpt, separator).frames(self.exclude)
        fixed = {"mixing.csv": sheets.pop("mixing.csv")} if "mixing.csv" in sheets else {}
        (samples, columns), suffix = self.x.shape, self.x.suffix_for_results
        names = {name: name.removesuffix(".csv") + suffix for name in sheets}
        size = 2 ** int(np.log2(_BLOCK / columns))
        with (
            progress_bar("Separating", measured=True) as progress,
            self.destination.drafting([*names.values(), *fixed, *others]) as drafts,
        ):
            for start in range(0, samples, size):
                table = self.x.like(excerpt.table, slice(start, start + size))
                block = Separated.of(Input(table.samples, excerpt.rate, table), separator)
                found = block.frames(self.exclude, "residual.csv" in names)
                for name, stored in names.items():
                    frames.append(drafts[stored], found[name], samples)
                if progress:
                    progress(start / samples)
            for name, frame in fixed.items():
                frames.write(drafts[name], frame)
            for name, write in others.items():
                write(drafts[name])
