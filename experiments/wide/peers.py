"""The fastest peer of each method, from a mixture to its sources, without importing jaxbss.

As a script, `peers.py METHOD INPUT OUTPUT` is what a user of the peer would run on a file. Given
a number of repeats too, it prints their median seconds.
"""

import functools
import sys
import time
import warnings
from collections.abc import Callable

import numpy as np


def picard(x: np.ndarray) -> np.ndarray:
    from picard import picard

    return picard(x.T.astype(float), tol=1e-6, random_state=0)[2].T


def fastica(x: np.ndarray) -> np.ndarray:
    from sklearn.decomposition import FastICA

    return FastICA(random_state=0).fit_transform(x)


def pca(x: np.ndarray) -> np.ndarray:
    from sklearn.decomposition import PCA

    return PCA(whiten=True).fit_transform(x)


def infomax(x: np.ndarray) -> np.ndarray:
    from mne.preprocessing import infomax

    white = pca(x.astype(float))
    return white @ infomax(white, extended=True, rng=0, verbose=False).T


def spectral(name: str, x: np.ndarray) -> np.ndarray:
    from experiments import peer

    return peer.separate(name, x, x.shape[1], 2048)


def trinicon(x: np.ndarray) -> np.ndarray:
    from pyroomacoustics.bss import trinicon

    return np.nan_to_num(trinicon(x.T.astype(float), filter_length=256).T[: len(x)])


PEERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    **{peer.__name__: peer for peer in (picard, fastica, pca, infomax)},
    **{name: functools.partial(spectral, name) for name in ("auxiva", "ilrma", "fastmnmf")},
    "multiscale": functools.partial(spectral, "fastmnmf"),
    **dict.fromkeys(["nga", "nga-lp"], trinicon),
}


def main(method: str, given: str, result: str, repeats: str = "0") -> None:
    import soundfile

    is_table = given.endswith(".npy")
    x, rate = (np.load(given), None) if is_table else soundfile.read(given)
    times = []
    for _ in range(int(repeats) + 1):
        start = time.perf_counter()
        sources = PEERS[method](x)
        times.append(time.perf_counter() - start)
        if sum(times) > 5:
            break
    if is_table:
        np.savetxt(result, sources, "%.8g", ",")
    else:
        soundfile.write(result, sources, rate, "FLOAT")
    print(times[0], np.median(times[1:] or times))


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main(*sys.argv[1:])
