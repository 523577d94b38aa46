"""First-call and warm time, and peak memory, of a plain call, `vmap` and `grad`.

Each case runs in a new process on JAX's default device, on generated audio.
"""

import argparse
import concurrent.futures
import itertools
import multiprocessing

import jax
import numpy as np

import jaxbss
from experiments.tables import heading, row
from experiments.timing import peak_bytes, timed
from jaxbss.methods.convolutive import ConvolutiveMethod
from jaxbss.plugins import value_of

ROOM_METHODS = [
    name
    for name, kind in jaxbss.METHODS.items()
    if issubclass(kind, ConvolutiveMethod) and not kind.adapts
]


def mixtures(count: int, channels: int, samples: int, rate: int) -> np.ndarray:
    """`(count, samples, channels)`: synthetic talkers through random decaying filters."""
    random = np.random.default_rng(0)
    filters = random.normal(size=(count, channels, channels, 512)) * np.exp(-np.arange(512) / 50)
    talkers = jaxbss.scenes.synthetic_talkers(channels, samples, rate)
    return np.float32(
        [jaxbss.scenes.convolutive(talkers, f, noise_db=-40).mixture for f in filters]
    )


def measure(method: str, interface: str, size: str, batch: int) -> tuple[float, float, float]:
    """Seconds for the first call and for a warm one, and the device's peak memory in GB."""
    channels, seconds, rate = map(int, size.split("x"))
    x = mixtures(batch if interface == "vmap" else 1, channels, seconds * rate, rate)

    def separate(x: jax.Array) -> jax.Array:
        return jaxbss.separate(x, value_of(method), sources=channels, sample_rate=rate).sources

    call, argument = {
        "call": (separate, x[0]),
        "vmap": (jax.jit(jax.vmap(separate)), x),
        "grad": (jax.jit(jax.grad(lambda x: abs(separate(x)).mean())), x[0]),
    }[interface]
    first, warm, result = timed(lambda: call(argument), 3)
    if not np.isfinite(result).all():
        raise FloatingPointError(f"{method} through {interface} is not finite")
    return first, warm, peak_bytes() / 1e9


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=ROOM_METHODS, help="or FILE.py:name")
    parser.add_argument("--interfaces", nargs="+", default=["call", "vmap", "grad"])
    parser.add_argument("--sizes", nargs="+", default=["2x8x16000"], help="CHANNELSxSECONDSxRATE")
    parser.add_argument("--batch", type=int, default=8, help="recordings in a vmap")
    options = parser.parse_args(arguments)
    heading("Method", "Interface", "Channels x s x Hz", "First s", "Warm s", "Peak GB")
    spawn = multiprocessing.get_context("spawn")
    for size, method, interface in itertools.product(
        options.sizes, options.methods, options.interfaces
    ):
        with concurrent.futures.ProcessPoolExecutor(1, spawn) as process:
            first, warm, peak = process.submit(
                measure, method, interface, size, options.batch
            ).result()
        label = f"vmap of {options.batch}" if interface == "vmap" else interface
        row(method, label, size, f"{first:.1f}", f"{warm:.3f}", f"{peak:.2f}")


if __name__ == "__main__":
    main()
