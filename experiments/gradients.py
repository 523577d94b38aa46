"""The time of a gradient over that of the fit, and AuxIVA's gradient beside torchiva's."""

import argparse
import functools
import sys
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

import jaxbss
from experiments.devices import mixtures
from experiments.tables import heading, row
from experiments.timing import timed
from jaxbss.checks import choose_method
from jaxbss.loading import value_of
from jaxbss.methods.convolutive import ConvolutiveMethod
from jaxbss.scenes.densities import independent_sources

RATE, WINDOW, ITERATIONS = 16_000, 4096, 50
METHODS = ["picard", "fastica", "sobi", "auxiva", "ilrma", "fastmnmf"]


def loss(x: jax.Array, method: jaxbss.Method) -> jax.Array:
    """Depends on the separation, but not on the sources' order or signs."""
    return jnp.abs(jaxbss.separate(x, method, sample_rate=RATE, sources=x.shape[1]).sources).mean()


def ratios(names: list[str], seconds: float) -> None:
    """Each method at its defaults: two talkers, or 16 sources of 2,500 samples a second."""
    heading("Method", "Fit s", "With gradient s", "Ratio", "First call s", "Working MB")
    random = np.random.default_rng(0)
    sources = independent_sources(["laplace", "uniform"] * 8, int(2500 * seconds), random)
    # Each has its own colour, which the second-order methods need.
    sources += np.linspace(-0.6, 0.6, 16) * np.roll(sources, 1, 0)
    for name in names:
        method = choose_method(value_of(name), RATE, 2)
        if isinstance(method, ConvolutiveMethod):
            x = mixtures(1, 2, int(seconds * RATE), RATE)[0]
        else:
            x = np.float32(sources @ random.normal(size=(16, 16)))
        both = jax.jit(jax.value_and_grad(loss))
        fit, gradient = (timed(functools.partial(f, x, method), 9) for f in (jax.jit(loss), both))
        memory = both.lower(x, method).compile().memory_analysis().temp_size_in_bytes
        times = f"{fit.warm:.3f}", f"{gradient.warm:.3f}", f"{gradient.warm / fit.warm:.1f}"
        row(name, *times, f"{gradient.first:.0f}", f"{memory / 1e6:.0f}")


def beside_torchiva(seconds: float) -> None:
    """The same gradient, from waveform to waveform in float32, by each of its update rules."""
    import torch

    # Only its neural models use torchaudio.
    sys.modules.update(dict.fromkeys(["torchaudio", "torchaudio.transforms"], mock.MagicMock()))
    import torchiva

    def theirs(x: np.ndarray, kind: type) -> np.ndarray:
        given = torch.tensor(x.T, requires_grad=True)
        options = {"proj_back_mic": 0} | (
            {"n_src": x.shape[1]} if kind is torchiva.AuxIVA_IP else {}
        )
        stft = torchiva.STFT(WINDOW, WINDOW // 4, window="hann")
        stft.inv(kind(n_iter=ITERATIONS, **options)(stft(given))).abs().mean().backward()
        return given.grad.numpy()

    heading("Channels", "jaxbss s", "torchiva's rule", "torchiva s", "Speed-up")
    method = jaxbss.AuxIVA(window=WINDOW, iterations=ITERATIONS, tolerance=0)
    for channels in (2, 3):
        x = mixtures(1, channels, int(seconds * RATE), RATE)[0]
        ours = timed(functools.partial(jax.jit(jax.value_and_grad(loss)), x, method)).warm
        for kind in (torchiva.AuxIVA_IP, torchiva.T_ISS, torchiva.AuxIVA_IP2)[
            : 2 + (channels == 2)
        ]:
            peer = timed(functools.partial(theirs, x, kind), 1).warm
            row(channels, f"{ours:.3f}", kind.__name__, f"{peer:.2f}", f"{peer / ours:.0f}x")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["ratios", "torchiva"])
    parser.add_argument("--methods", nargs="+", default=METHODS, help="names, or FILE.py:name")
    parser.add_argument("--seconds", type=float, default=8)
    options = parser.parse_args(arguments)
    if options.table == "ratios":
        ratios(options.methods, options.seconds)
    else:
        beside_torchiva(options.seconds)


if __name__ == "__main__":
    main()
