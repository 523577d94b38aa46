"""What a kind of scene is, and the kinds that are not audio mixed by jaxbss."""

import abc
import glob
import os
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
import pydantic
from pydantic import Field

from jaxbss.errors import InputError, unknown
from jaxbss.scenes.densities import DENSITIES, independent_sources
from jaxbss.sweep.config import Section, Typed

MOST_VALUES = 2**29


class Case(NamedTuple):
    """A mixture, and the truth that a separation of it is scored against."""

    mixture: np.ndarray  # (samples, channels)
    references: np.ndarray  # (samples, sources)
    sample_rate: float | None = None
    mixing: np.ndarray | None = None  # (channels, sources), if one matrix mixes them
    truth: Any = None  # anything else that users' own methods and metrics need


def _located(value: Any, info: pydantic.ValidationInfo) -> Path:
    if not isinstance(value, str | Path):
        raise ValueError("must be a path")
    path = Path(os.path.expandvars(value)).expanduser()
    path = path if isinstance(value, Typed) else (info.context or Path()) / path
    if not path.exists():
        raise ValueError(f"there is no {path}" + ". Set that variable" * ("$" in str(path)))
    return path.resolve()


# A file or folder. Runs are redone when what is in it changes.
Location = Annotated[Path, pydantic.BeforeValidator(_located)]


def files_in(place: Path) -> list[Path]:
    """The files at or under `place` that are not hidden, in a fixed order."""
    found = glob.glob("**", root_dir=place, recursive=True)  # noqa: PTH207  Path's skips links
    return [path for path in (place, *sorted(place / name for name in found)) if path.is_file()]


class SceneKind(Section, abc.ABC):
    """A family of scenes. Its pydantic fields are the keys of its entry in a config."""

    is_recorded: ClassVar[bool] = False  # whether a bad scene is a bad file, not a bad config

    @abc.abstractmethod
    def draw(self, seed: int) -> Case:
        """The scene, which must follow from the fields and `seed` alone."""

    def parts(self) -> list[Self]:
        """Scenes that each get their own rows, but are summarised together."""
        return [self]

    def files(self) -> list[Path]:
        """What the scene is made from."""
        return [file for _, value in self if isinstance(value, Path) for file in files_in(value)]


class Independent(SceneKind):
    """Independent samples through a matrix of Gaussian entries."""

    densities: str = "laplace uniform"
    sources: int | None = Field(None, ge=2, le=1024)
    channels: int | None = Field(None, ge=2, le=1024)
    samples: int = Field(1000, ge=2)
    noise_db: float | None = None

    @pydantic.field_validator("densities")
    @classmethod
    def _are_known(cls, densities: str) -> str:
        for name in {*densities.split()} - DENSITIES.keys() if densities.strip() else [""]:
            raise unknown("density", name, DENSITIES)
        return densities

    def draw(self, seed: int) -> Case:
        names = self.densities.split()
        if (count := self.sources or len(names)) < 2:
            raise InputError("Give sources, or a density for each, as in 'laplace uniform'.")
        check_values(self.samples, count + (self.channels or count))
        random = np.random.default_rng([seed, self.samples, count])
        mixing = random.normal(size=(self.channels or count, count))
        sources = independent_sources(np.resize(names, count), self.samples, random)
        mixture = sources @ mixing.T
        if self.noise_db is not None:
            mixture += (
                mixture.std() * 10 ** (self.noise_db / 20) * random.normal(size=mixture.shape)
            )
        return Case(mixture, sources, mixing=mixing)


class Folder(SceneKind):
    """The user's own mixtures, each with files of references."""

    is_recorded: ClassVar[bool] = True

    path: Location
    mixtures: str = "**/mixture.*"
    references: str = "{folder}/reference*"
    recording: str | None = None  # one of the mixtures; left out, all

    def parts(self) -> list[Self]:
        names = [self.recording] if self.recording else self._matching(self.mixtures)
        if not names:
            raise InputError(f"No file in {self.path} matches mixtures: {self.mixtures!r}.")
        return [self.model_copy(update={"recording": name}) for name in names]

    def files(self) -> list[Path]:
        mixture = Path(self.recording or "")
        pattern = self.references.replace("{folder}", glob.escape(str(mixture.parent)))
        names = self._matching(pattern.replace("{name}", glob.escape(mixture.stem)))
        return [self.path / name for name in (str(mixture), *names)]

    def draw(self, seed: int) -> Case:
        from jaxbss.io import audio  # soundfile is needed for files alone

        mixture, *references = audio.read_aligned(self.files())
        if not references:
            raise InputError(f"No file for {self.recording} matches {self.references!r}.")
        # Several files are each one source, as the microphones hear it.
        columns = [file.samples[:, : 1 if len(references) > 1 else None] for file in references]
        return Case(mixture.samples, np.hstack(columns), mixture.rate)

    def _matching(self, pattern: str) -> list[str]:
        return sorted(glob.glob(pattern, root_dir=self.path, recursive=True))  # noqa: PTH207


def check_values(samples: float, signals: int) -> None:
    """Refuse a scene that would not fit in memory."""
    if samples * signals > MOST_VALUES:
        raise InputError(
            f"{signals} signals of {samples:.0f} samples are over {MOST_VALUES} values."
        )
