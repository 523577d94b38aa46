"""Put a command's results in a folder, all or none, without losing earlier files."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxbss.cli import interrupts
from jaxbss.errors import InputError, listed
from jaxbss.files import staged
from jaxbss.io import audio

Writer = Callable[[Path], object]


@dataclasses.dataclass(frozen=True)
class Destination:
    """A folder, and the names in it that a command may write.

    Attributes:
        names: A regular expression. Files that match it are earlier results.
        inputs: What the command reads, which is never replaced.
    """

    folder: Path
    names: str
    force: bool
    inputs: Sequence[Path] = ()

    def earlier(self) -> list[Path]:
        """The earlier results, which must be ours to replace. Call it before any long work."""
        nearest = next(
            path for path in (self.folder, *self.folder.absolute().parents) if path.exists()
        )
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file. The output must be a folder.")
        present = sorted(self.folder.iterdir()) if self.folder.is_dir() else []
        found = [path for path in present if re.fullmatch(self.names, path.name, re.IGNORECASE)]
        for path in found:
            if path.is_dir() or path.resolve() in map(Path.resolve, self.inputs):
                kind = "a folder" if path.is_dir() else "an input"
                raise InputError(f"{path} is {kind}, and would be replaced. Choose another folder.")
        if found and not self.force:
            raise InputError(
                f"{self.folder} already has {listed(path.name for path in found)}. "
                "Choose another folder, or add --force to replace them."
            )
        return found

    def publish(self, writers: dict[str, Writer]) -> None:
        """Write the files, as `drafting` does."""
        with self.drafting(list(writers)) as drafts:
            for name, write in writers.items():
                write(drafts[name])

    @contextlib.contextmanager
    def drafting(self, names: list[str]) -> Iterator[dict[str, Path]]:
        """Yield a draft for each name, then move them in and print their paths.

        Earlier results go, so that two runs never mix.
        """
        targets = [self.folder / name for name in names]
        with interrupts.unwinding(), staged(targets) as drafts:
            yield dict(zip(names, drafts, strict=True))
            earlier = self.earlier()
        for path in earlier:
            if path.name.lower() not in names:
                path.unlink()
        print(*targets, sep="\n")


def wav(samples: Any, rate: int) -> Writer:
    """A writer of one audio file."""
    return lambda path: audio.write(path, samples, rate)


def numbered_wavs(stem: str, columns: Any, rate: int) -> dict[str, Writer]:
    """Writers of `stem_1.wav` and so on, one for each column."""
    return {f"{stem}_{number}.wav": wav(column, rate) for number, column in enumerate(columns.T, 1)}
