"""pyroomacoustics, from waveform to waveform."""

from typing import Any

import numpy as np
import pyroomacoustics
from scipy.fft import next_fast_len
from scipy.signal import ShortTimeFFT, get_window

ITERATIONS = 50
METHODS = {
    "auxiva": ("auxiva", {"model": "laplace"}),
    "auxiva-gauss": ("auxiva", {"model": "gauss"}),
    "ilrma": ("ilrma", {"n_components": 2}),
    "fastmnmf": ("fastmnmf2", {"n_components": 8}),
}


def run(case: Any, seed: int, algorithm: str, window: int) -> np.ndarray:
    """For sweeps. `window` is as at 16 kHz, and follows the rate."""
    scaled = 4 * next_fast_len(round(window * case.sample_rate / 64_000), real=True)
    return separate(algorithm, case.mixture, case.references.shape[1], scaled)


def separate(name: str, mixture: np.ndarray, sources: int, window: int) -> np.ndarray:
    """`(samples, sources)`, or the first microphone's copies where the peer fails."""
    function, settings = METHODS[name]
    if sources > mixture.shape[1] and name != "fastmnmf":
        return mixture[:, [0] * sources]
    count = {} if function == "ilrma" else {"n_src": sources}  # its ILRMA is square only
    transform = ShortTimeFFT(get_window("hann", window), window // 4, fs=1)
    spectra = transform.stft(mixture.T.astype(float)).T
    np.random.seed(0)  # the peer draws from the global generator
    try:
        with np.errstate(all="ignore"):
            outputs = getattr(pyroomacoustics.bss, function)(
                spectra, n_iter=ITERATIONS, **count, **settings
            )
    except np.linalg.LinAlgError:
        outputs = spectra * np.nan
    if not np.isfinite(outputs).all():
        return mixture[:, [0] * sources]
    estimates = transform.istft(outputs.T, k1=len(mixture)).T
    return estimates[:, np.argsort(-estimates.std(0))[:sources]]
