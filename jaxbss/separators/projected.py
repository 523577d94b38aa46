"""What separators share that keep their choice of channels apart from their other parameters."""

import dataclasses
from typing import Self

from jax import Array

from jaxbss.pytree import pytree
from jaxbss.separators.base import Separator


@pytree
class ProjectedSeparator(Separator):
    """Works on a projection of the channels, with a filter that is recomputed from each input.

    Attributes:
        project: `(rank, channels)`.
        restore: `(channels, rank)`, which undoes it.
    """

    project: Array
    restore: Array

    @property
    def channels(self) -> int:
        return self.project.shape[-1]

    @property
    def linear(self) -> bool:
        return False

    def behind(self, project: Array, restore: Array) -> Self:
        return dataclasses.replace(
            self, project=self.project @ project, restore=restore @ self.restore
        )
