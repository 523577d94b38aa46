"""Check JAX's default device against the CPU, and time each family on both, singly and batched.

It needs only JAX, optax, numpyro, NumPy and SciPy. It exits with 1 if any result differs.
"""

import argparse
import functools
import sys
from typing import Any

import jax
import numpy as np

import jaxbss
from experiments.tables import heading, row
from experiments.timing import timed
from jaxbss.methods.convolutive import ConvolutiveMethod
from jaxbss.scenes.densities import independent_sources

RATE = 16_000
# The least SI-SDR of one device's sources against the other's. A sampler's draws part ways.
AGREEMENT_DB = {
    **dict.fromkeys(["picard", "sobi", "jade"], 40),
    **dict.fromkeys(["auxiva", "multiscale", "decorrelation", "parra-spence", "nga-lp"], 20),
    **dict.fromkeys(["nsica-gibbs", "nsica-smc"], 10),
}


def mixtures(count: int, channels: int, samples: int, rate: int) -> np.ndarray:
    """`(count, samples, channels)`: synthetic talkers through long random filters."""
    random = np.random.default_rng(0)
    filters = random.normal(size=(count, channels, channels, 512)) * np.exp(-np.arange(512) / 50)
    talkers = jaxbss.scenes.synthetic_talkers(channels, samples, rate)
    return np.float32(
        [jaxbss.scenes.convolutive(talkers, f, noise_db=-40).mixture for f in filters]
    )


def problems(name: str, count: int) -> np.ndarray:
    """`(count, samples, channels)` that suit the method."""
    if issubclass(jaxbss.METHODS[name], ConvolutiveMethod):
        return mixtures(count, 2, 4 * RATE, RATE)
    random = np.random.default_rng(0)
    size, samples = (2, 1000) if name.startswith("nsica") else (8, 20_000)
    sources = independent_sources(["bimodal"] * size * count, samples, random).T.reshape(
        count, size, -1
    )
    sources += np.linspace(-0.4, 0.4, size)[:, None] * np.roll(sources, 1, -1) * (size > 2)
    return np.float32((np.eye(size) + 0.3 * random.normal(size=(count, size, size))) @ sources).mT


def measure(name: str, batch: np.ndarray, platform: str) -> tuple[list[str], list[Any]]:
    """Warm seconds a recording, and the first one's sources, from a plain call and from `vmap`."""
    separate = functools.partial(
        jaxbss.separate, method=name, sources=batch.shape[2], sample_rate=RATE
    )
    with jax.default_device(platform):
        single = timed(lambda: separate(batch[0]).sources, 2)
        together = timed(
            functools.partial(jax.jit(jax.vmap(lambda x: separate(x).sources)), batch), 2
        )
    times = [f"{single.warm:.4f}", f"{together.warm / len(batch):.4f}"]
    return times, [np.asarray(single.result), np.asarray(together.result[0])]


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=AGREEMENT_DB, default=list(AGREEMENT_DB))
    parser.add_argument("--batch", type=int, default=8, help="recordings in a vmap")
    options = parser.parse_args(arguments)
    platform, failed = jax.default_backend(), False
    print(
        f"JAX {jax.__version__} on {jax.devices()[0].device_kind}. Seconds are for one recording."
    )
    heading("Method", "CPU", "CPU, vmap", "Device", "Device, vmap", "Agreement dB", "Verdict")
    for name in options.methods:
        batch = problems(name, options.batch)
        cpu = measure(name, batch, "cpu")
        device = cpu if platform == "cpu" else measure(name, batch, platform)
        least = min(float(jaxbss.metrics.si_sdr(cpu[1][0], found).min()) for found in device[1])
        failed |= (differs := not least >= AGREEMENT_DB[name])
        row(name, *cpu[0], *device[0], f"{least:.0f}", "DIFFERS" if differs else "agrees")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
