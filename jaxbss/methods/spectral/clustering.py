"""Fit clusters of directions in every bin, and give them one order."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import clusters, small
from jaxbss.dsp.clusters import Clustering
from jaxbss.dsp.observations import Observations, analyse, observe
from jaxbss.dsp.stft import istft
from jaxbss.methods.convolutive import Problem
from jaxbss.separators.clustered import ClusteredSeparator
from jaxbss.solvers import alignment
from jaxbss.solvers.loop import History, iterate

_FREE_STEPS, _TIED_STEPS = 8, 6


def regroup(problem: Problem, window: int, sources: int, rounds: int) -> Array:
    """Rough sources `(sources, length)`, from `problem.guide` or else from chance.

    In each round the bins find their clusters alone, are aligned, and then share their priors.
    """
    observations = observe(problem.signals, window)
    steps = functools.partial(_improve, observations, tolerance=0)

    def regrouped(state: Clustering) -> tuple[Clustering, Array]:
        state = steps(clusters.bin_priors, state, iterations=_FREE_STEPS)[0]
        order = alignment.order(state.shares, observations.support)
        state = Clustering(*(alignment.reordered(part, order) for part in state))
        state, history = steps(clusters.frame_priors, state, iterations=_TIED_STEPS)
        return state, history.costs[-1]

    state = _start(problem, observations, sources)
    state = iterate(regrouped, state, iterations=rounds, tolerance=0)[0]
    mixture = analyse(problem.signals[:1], window)
    return istft(state.shares * mixture, problem.signals.shape[1]) * problem.kept


def fit_clusters(
    problem: Problem, window: int, **limits: Any
) -> tuple[ClusteredSeparator, History]:
    """The separator at one `window`, whose sources follow `problem.guide`."""
    observations = observe(problem.signals, window)
    start = _start(problem, observations, problem.sources)
    end, history = _improve(observations, clusters.frame_priors, start, **limits)
    white = clusters.covariances(observations, end.shares**2 / clusters.energies(observations))
    colouring = small.invert(observations.whitener)[0]
    covariances = small.matmul(small.matmul(colouring, white), small.adjoint(colouring))
    unit = jnp.eye(len(problem.signals), dtype=problem.signals.dtype)
    separator = ClusteredSeparator(
        covariances=covariances,
        project=unit,
        restore=unit,
        reference=jnp.array(0),
        order=jnp.arange(len(covariances)),
        sample_rate=None,
    )
    return separator, history


def _start(problem: Problem, observations: Observations, sources: int) -> Clustering:
    bins, _, frames = observations.spectra.shape
    if problem.guide is None:
        # Frames come first in the draw, so that padding leaves the earlier values as they are.
        draws = jax.random.uniform(problem.key, (frames, bins, sources), jnp.float32)
        return Clustering.of(
            observations, draws.transpose(1, 2, 0).astype(problem.signals.dtype) ** 4
        )
    return Clustering.of(observations, small.power(analyse(problem.guide, 2 * (bins - 1))))


def _improve(
    observations: Observations,
    priors: Callable[[Observations, Array], Array],
    state: Clustering,
    **limits: Any,
) -> tuple[Clustering, History]:
    support, channels = observations.support, observations.spectra.shape[1]
    reliabilities = clusters.reliabilities(observations)

    def step(state: Clustering) -> tuple[Clustering, Array]:
        counted = state.shares * reliabilities
        covariances = clusters.covariances(observations, counted / state.distances)
        distances = clusters.distances(observations, covariances)
        shares, surprise = clusters.share(priors(observations, counted), distances, channels)
        return Clustering(shares, distances), support.bins @ support.over_frames(
            surprise
        ) / channels

    return iterate(step, state, **limits)
