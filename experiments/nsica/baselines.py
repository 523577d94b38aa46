"""What one would do without a model of the drift, and the best that any method could do."""

import itertools
import warnings

import numpy as np
from scipy.special import logsumexp
from sklearn.decomposition import FastICA

from experiments.nsica.scenes import NOISE, Scene

Estimate = tuple[np.ndarray, np.ndarray]  # sources, and the mixing at each sample


def windowed_fastica(scene: Scene, window: int) -> Estimate:
    """Overlapping windows, each started from the last and matched to it. One window is static."""
    samples, size = scene.x.shape
    hop, mixing, last = max(window // 10, 1), np.empty((samples, size, size)), None
    for start in range(0, samples, hop):
        first = np.clip(start + hop // 2 - window // 2, 0, samples - window)
        with warnings.catch_warnings(action="ignore"):
            found = FastICA(random_state=0).fit(scene.x[first : first + window]).mixing_
        found /= np.linalg.norm(found, axis=0)
        if last is not None:
            orders = map(list, itertools.permutations(range(size)))
            found = found[
                :, max(orders, key=lambda o, f=found, g=last: abs((f[:, o] * g).sum(0)).sum())
            ]
            found *= np.sign((found * last).sum(0))
        mixing[start : start + hop] = last = found
    return np.linalg.solve(mixing, scene.x[..., None])[..., 0], mixing


def easi(scene: Scene, step: float, light_tails: bool) -> Estimate:
    """Cardoso and Laheld's normalised rule, from the true first matrix."""
    unmixing, path = np.linalg.inv(scene.mixing[0]), []
    for sample in scene.x:
        path.append(unmixing)
        y = unmixing @ sample
        score = y**3 if light_tails else np.tanh(y)
        whitening = (np.outer(y, y) - np.eye(len(y))) / (1 + step * y @ y)
        turning = (np.outer(score, y) - np.outer(y, score)) / (1 + step * abs(y @ score))
        unmixing = unmixing - step * (whitening + turning) @ unmixing
    return (np.array(path) @ scene.x[..., None])[..., 0], np.linalg.inv(path)


def oracle(scene: Scene) -> Estimate:
    """The sources' posterior mean given the true mixing and parameters, or else its inverse."""
    prior, mixing = scene.prior, scene.mixing
    if prior is None:
        return np.linalg.solve(mixing, scene.x[..., None])[..., 0], mixing
    states = np.array(list(itertools.product(range(2), repeat=prior.sources)))
    means, variances = np.array(prior.means)[states], np.array(prior.variances)[states]
    shared = variances[:, None, :, None] * mixing.mT
    covariances = mixing @ shared + NOISE * np.eye(mixing.shape[1])
    errors = scene.x[..., None] - mixing @ means[:, None, :, None]
    weighted = np.linalg.solve(covariances, errors)
    logs = -((errors * weighted).sum((2, 3)) + np.linalg.slogdet(covariances)[1]).T / 2
    moves = np.log(prior.transitions[states[:, None], states]).sum(-1)
    past, future = logs.copy(), np.zeros_like(logs)
    for time in range(1, len(logs)):
        past[time] += logsumexp(past[time - 1][:, None] + moves, 0)
        future[-1 - time] = logsumexp(moves + logs[-time] + future[-time], 1)
    odds = np.exp(past + future - logsumexp(past + future, 1, keepdims=True))
    return np.einsum("tq,qts->ts", odds, means[:, None] + (shared @ weighted)[..., 0]), mixing
