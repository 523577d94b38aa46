"""Count the sources in a covariance, as those directions that stand above a floor of noise.

Wax and Kailath, "Detection of signals by information theoretic criteria", IEEE Trans. ASSP, 1985.
It runs on the host, since the count sets the shapes of the fit.
"""

import re

import numpy as np

CRITERIA = ("auto", "mdl", "aic")
_SWEEPS, _PATIENCE = 20, 3


def as_criterion(value: object) -> str | None:
    """One of `CRITERIA`, or for a share of the variance such as 0.99, the text `"0.99"`."""
    if isinstance(value, str) and (value in CRITERIA or re.fullmatch(r"0\.\d*[1-9]", value)):
        return value
    if isinstance(value, float | np.floating) and 0 < value < 1:
        return np.format_float_positional(value)
    return None


def count_for_share(factor: np.ndarray, share: float) -> int:
    """The fewest principal components that hold that share of the variance."""
    totals = np.cumsum(np.linalg.svd(np.asarray(factor, float), compute_uv=False) ** 2)
    return int(np.searchsorted(totals, share * totals[-1])) + 1


def count_sources(factor: np.ndarray, rank: int, samples: int, criterion: str) -> int:
    """The best count under `rank` for the covariance `factor @ factor.T`, which may be 0.

    "mdl" and "aic" take the noise to be equal in all channels. "auto" is the description length
    too, but also tries a level for each channel, and so does not depend on their gains.
    """
    price = 1 if criterion == "aic" else np.log(samples) / 2
    factor = np.asarray(factor, float)[np.any(factor, axis=1)]
    powers = np.linalg.svd(factor, compute_uv=False)[:rank] ** 2
    counts = np.arange(rank)
    parameters = counts * rank - counts * (counts - 1) / 2
    lengths = samples * np.array([_misfit(powers[count:]) for count in counts])
    lengths += price * parameters
    if criterion == "auto" and rank == len(factor):
        misfits = _factor_misfits(factor, price * (parameters + rank - 1) / samples)
        lengths = np.minimum(lengths, samples * misfits)
    return int(np.argmin(lengths))


def _misfit(floor: np.ndarray) -> float:
    """The log-likelihood per sample that is lost by taking these eigenvalues to be equal."""
    return len(floor) * (np.log(floor.mean()) - np.log(floor).mean()) / 2


def _factor_misfits(factor: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """The penalised misfit of each count under factor analysis, until it stops falling."""
    size = len(factor)
    misfits = np.full(size, np.inf)
    factor = factor / np.linalg.norm(factor, axis=1, keepdims=True)
    # What the other channels cannot predict of each bounds its noise from above.
    ceiling = 1 / (np.linalg.inv(factor) ** 2).sum(0)
    covariance = factor @ factor.T
    for count in range(1, size):
        if (size - count) ** 2 <= size + count or count > np.argmin(misfits) + _PATIENCE:
            break
        noise = ceiling
        for _ in range(_SWEEPS):
            powers, axes = np.linalg.eigh(covariance / np.sqrt(np.outer(noise, noise)))
            floor, shares = np.maximum(powers[:-count], 1e-12), axes[:, :-count] ** 2 + 1e-12
            ratios = shares @ floor / shares.sum(1)
            noise = np.maximum(noise * ratios, 1e-3 * ceiling)
            if np.abs(ratios - 1).max() < 1e-3:
                break
        misfits[count] = _misfit(floor) + penalties[count]
    return misfits
