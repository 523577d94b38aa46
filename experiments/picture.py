"""Draw the README's picture: the demo's mixture, and the sources that the default finds in it."""

import argparse
from importlib import resources
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import ShortTimeFFT

import jaxbss
from jaxbss.io import audio

_SECONDS, _TOP_KHZ, _RANGE_DB = 3, 4, 70


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("docs/demo.png"))
    x, rate = audio.read(Path(str(resources.files("jaxbss.cli")), "demo", "mixture.flac"))
    signals = np.c_[x[:, 0], jaxbss.separate(x, sample_rate=rate).sources].T[:, : _SECONDS * rate]
    transform = ShortTimeFFT.from_window("hann", rate, 512, 384)
    levels = 10 * np.log10(transform.spectrogram(signals) + 1e-12)
    figure = Figure(figsize=(9, 2.3), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    titles = "One of two microphones", "Source 1", "Source 2"
    for axes, level, title in zip(panels, levels - levels.max(), titles, strict=True):
        extent = 0, _SECONDS, 0, rate / 2000
        axes.imshow(
            level, "magma", aspect="auto", origin="lower", extent=extent, vmin=-_RANGE_DB, vmax=0
        )
        axes.set(title=title, xlabel="Seconds", ylim=(0, _TOP_KHZ))
    panels[0].set_ylabel("kHz")
    figure.savefig(parser.parse_args(arguments).output, dpi=100)


if __name__ == "__main__":
    main()
