"""Live recordings as a kind of scene: `recordings/<name>/image_*.flac`, a talker in each file."""

import itertools

import numpy as np

from jaxbss.io import audio
from jaxbss.sweep import Case, Location, SceneKind


class Live(SceneKind):
    """Each seed adds up another choice of talkers from one recording, until all have been made."""

    recordings: Location
    sources: int = 2

    def draw(self, seed: int) -> Case:
        choices = [
            choice
            for folder in sorted(self.recordings.iterdir())
            for choice in itertools.combinations(sorted(folder.glob("image_*")), self.sources)
        ]
        files = audio.read_aligned(choices[seed % len(choices)])
        images = np.stack([file.samples for file in files], 1)
        return Case(images.sum(1), images[..., 0], files[0].rate)
