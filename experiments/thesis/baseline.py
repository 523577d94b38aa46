"""The thesis's 2 x 2 cost in plain NumPy, minimised by SciPy's BFGS.

It shares no code with jaxbss, so the tests use it as an oracle too.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.signal import correlate


def correlation_matrices(x: np.ndarray, taps: int, lags: int) -> np.ndarray:
    """`R(q)` for `|q| ≤ lags`, `(2 lags + 1, channels x taps, channels x taps)`."""
    x = x - x.mean(0)
    (samples, channels), reach = x.shape, lags + taps - 1
    shifts = np.arange(-reach, reach + 1)
    by_lag = np.array(
        [[correlate(b, a, method="fft")[samples - 1 + shifts] for b in x.T] for a in x.T]
    ) / (samples - np.abs(shifts))
    delays = np.arange(taps)
    index = reach + np.arange(-lags, lags + 1)[:, None, None] + delays[:, None] - delays
    return by_lag[:, :, index].transpose(2, 0, 3, 1, 4).reshape(-1, *[channels * taps] * 2)


def cost(filters: np.ndarray, matrices: np.ndarray) -> float:
    """The sum of squared cross-correlations of `(outputs, channels, taps)`."""
    rows = filters.reshape(len(filters), -1)
    return float((np.triu(rows @ matrices @ rows.T, 1) ** 2).sum())


def fit(matrices: np.ndarray, tolerance: float = 2e-6) -> np.ndarray:
    """The `(2, 2, taps)` filters with a unit diagonal, once the gradient falls by `tolerance`."""
    taps = matrices.shape[1] // 2
    impulse = np.eye(1, taps)[0]

    def rows(free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.concatenate([impulse, free[:taps]]), np.concatenate([free[taps:], impulse])

    def cost_and_gradient(free: np.ndarray) -> tuple[float, np.ndarray]:
        first, second = rows(free)
        right, left = matrices @ second, first @ matrices
        cross = right @ first
        return cross @ cross, 2 * np.concatenate([cross @ right[:, taps:], cross @ left[:, :taps]])

    start = np.zeros(2 * taps)
    options = {"gtol": tolerance * np.linalg.norm(cost_and_gradient(start)[1]), "norm": 2}
    best = minimize(cost_and_gradient, start, jac=True, method="BFGS", options=options).x
    return np.reshape(rows(best), (2, 2, taps))
