"""The kinds of figure that the thesis repeats. Each draws on a grid of axes."""

import numpy as np
from scipy.signal import welch

from experiments.thesis import fits
from jaxbss.scenes import Scene


def waveforms(axes: np.ndarray, **rows: np.ndarray) -> None:
    """A row for each named `(samples, columns)`."""
    for line, (name, signals) in zip(axes, rows.items(), strict=True):
        for index, (axis, signal) in enumerate(zip(line, signals.T, strict=True), 1):
            axis.plot(signal, linewidth=0.4)
            axis.set_title(f"{name.replace('_', ' ')} {index}", fontsize=9)


def spectra(axes: np.ndarray, **rows: np.ndarray) -> None:
    """As `waveforms`, for power spectra."""
    for line, (name, signals) in zip(axes, rows.items(), strict=True):
        frequencies, densities = welch(signals / signals.std(0), fs=2, nperseg=512, axis=0)
        for index, (axis, density) in enumerate(zip(line, densities.T, strict=True), 1):
            axis.plot(frequencies, 10 * np.log10(density + 1e-12))
            axis.set_title(f"{name.replace('_', ' ')} {index}", fontsize=9)
            axis.set(xlabel="Frequency / π", ylabel="dB")


def spectrograms(axes: np.ndarray, **signals: np.ndarray) -> None:
    """One for each named `(samples,)`."""
    for axis, (name, signal) in zip(axes.flat, signals.items(), strict=True):
        axis.specgram(signal / signal.std(), NFFT=256, Fs=2, xextent=(0, len(signal)), vmin=-60)
        axis.set(title=name.replace("_", " "), xlabel="Sample", ylabel="Frequency / π")


def taps(axes: np.ndarray, filters: np.ndarray, letter: str) -> None:
    """Each filter of `(rows, columns, taps)`."""
    for (row, column), axis in np.ndenumerate(axes):
        axis.stem(filters[row, column], basefmt="k-")
        axis.set_title(f"{letter}{row + 1}{column + 1}", fontsize=9)
        axis.set_ylim(np.array([-1.1, 1.1]) * np.abs(filters[row]).max())


def responses(axes: np.ndarray, filters: np.ndarray, letter: str) -> None:
    """The magnitudes of each row's filters, one row to an axis."""
    for row, axis in enumerate(axes.flat):
        for column, magnitude in enumerate(np.abs(np.fft.rfft(filters[row], 512))):
            axis.plot(np.linspace(0, 1, 257), magnitude, label=f"{letter}{row + 1}{column + 1}")
        axis.set(xlabel="Frequency / π", ylabel="Magnitude")
        axis.legend(fontsize=8)


def cross_taps(axes: np.ndarray, mixing: np.ndarray, **estimates: np.ndarray) -> None:
    """The two cross paths of 2 x 2 `mixing`, with the negatives of each named estimate's."""
    for axis, (row, column) in zip(axes.flat, [(0, 1), (1, 0)], strict=True):
        axis.plot(mixing[row, column], "k-o", label="h", fillstyle="none")
        for name, filters in estimates.items():
            axis.plot(-filters[row, column], "--x", label=f"-w, {name.replace('_', ' ')}")
        axis.set(title=f"Path {row + 1}{column + 1}", xlabel="Tap")
        axis.legend(fontsize=8)


def evolution(axes: np.ndarray, path: np.ndarray, scene: Scene) -> None:
    """The magnitude of every tap of the overall system at each iteration."""
    systems = np.abs([fits.overall(filters, scene) for filters in path])
    for label, style, rows in (("diagonal", "C0-", [0, 1]), ("off-diagonal", "C1--", [1, 0])):
        lines = axes[0, 0].plot(systems[:, rows, [0, 1]].reshape(len(path), -1), style, lw=0.8)
        lines[0].set_label(label)
    axes[0, 0].set(xlabel="Iteration", ylabel="Magnitude of the taps of W * H")
    axes[0, 0].legend()
