"""The scenes, methods and scores of `configs/nsica.yaml`."""

from typing import Literal

import numpy as np

import jaxbss
from experiments.nsica import baselines, scenes
from jaxbss.sweep import Case, Found, Location, SceneKind


class Switching(SceneKind):
    """Sources that hop between two Gaussians."""

    prior: Literal["S", "B", "U", "on-off", "4x4"]

    def draw(self, seed: int) -> Case:
        return _case(scenes.switching(self.prior, seed))


class Speech(SceneKind):
    """Two talkers: real ones from `data`, or synthetic."""

    data: Location | None = None

    def draw(self, seed: int) -> Case:
        return _case(scenes.speech(seed, self.data))


def _case(scene: scenes.Scene) -> Case:
    return Case(scene.x, scene.sources, truth=scene)


def _found(estimate: baselines.Estimate, adapts: bool) -> Found:
    return Found(estimate[0], details=(estimate[1], adapts * scenes.SETTLING))


def bayesian(case: Case, seed: int, sampler: str) -> Found:
    """jaxbss, told only the number of sources and whether they switch on and off."""
    told = {"sources": case.references.shape[1], "switching": case.truth.prior is scenes.ON_OFF}
    result = jaxbss.separate(case.mixture, sampler, **told)
    return _found((result.sources, result.separator.mixing), sampler == "nsica-smc")


def oracle(case: Case, seed: int) -> Found:
    """The best that any method could do."""
    return _found(baselines.oracle(case.truth), False)


def fastica(case: Case, seed: int, share: float) -> Found:
    """In a sliding window of that `share` of the record."""
    return _found(baselines.windowed_fastica(_square(case), int(share * len(case.mixture))), False)


def easi(case: Case, seed: int, step: float) -> Found:
    """`step` is as for a record of 1,000 samples."""
    scene = _square(case)
    light_tails = scene.prior is scenes.PRIORS["B"]
    return _found(baselines.easi(scene, step * 1000 / len(scene.x), light_tails), True)


def _square(case: Case) -> scenes.Scene:
    """A matrix method finds only a source for each channel, so it is scored on the first ones."""
    scene, size = case.truth, case.mixture.shape[1]
    return scene._replace(sources=scene.sources[:, :size], mixing=scene.mixing[..., :size])


def settled(found: Found, case: Case) -> dict[str, float]:
    """SI-SDR and the columns' error, leaving out the start for methods that adapt as they go."""
    mixing, skip = found.details
    if np.shape(found.sources) != case.references.shape:
        return {}
    decibels, order = scenes.pairing(case.truth, found.sources, skip)
    return {"settled_si_sdr": decibels, "degrees": scenes.angle(case.truth, mixing, order, skip)}
