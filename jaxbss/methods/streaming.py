"""The interface of the methods that separate a stream."""

import abc
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.errors import InputError
from jaxbss.memory import check_memory
from jaxbss.methods.base import SEED, Method, Shape, random_key
from jaxbss.online.base import Adapter
from jaxbss.online.stream import Origin, Stream
from jaxbss.settings import Setting

_ENDLESS = 2**40
_COPIES = 8  # of the state in a step. It also keeps a state under the limit of a saved file


class Streaming(Method):
    """A method with `init` and `step`. Its results do not depend on how the stream is cut."""

    @abc.abstractmethod
    def adapter(self, shape: Shape, pickup: Array, key: Array) -> Adapter:
        """The algorithm before its first sample."""

    def init(
        self,
        channels: int,
        sample_rate: float | None = None,
        *,
        sources: int | None = None,
        reference: int = 0,
        seed: int = 0,
    ) -> Stream:
        """The state of a new stream, whose sources are as channel `reference` hears them."""
        channels = Setting(int, "", 2, self.most_channels).check_static("channels", channels)
        count = Setting(int, "", 1, self.most_sources).check_static("sources", sources or channels)
        if count != channels and not self.underdetermined:
            raise InputError(f"In a stream, {self.name} gives a source for each channel.")
        if sample_rate is not None:
            sample_rate = Setting(float, "", 1e-6, 2**24).check_static("sample_rate", sample_rate)
        reference = Setting(int, "", 0, channels - 1).check_static("reference", reference)
        shape = Shape(_ENDLESS, channels, count, sample_rate)
        start = self.with_settings().resolve(shape).stream
        start = functools.partial(start, shape, reference, random_key(SEED.check("seed", seed)))
        arrays = jax.tree.leaves(jax.eval_shape(start))
        size = sum(array.size * array.dtype.itemsize for array in arrays)
        check_memory(_COPIES * size, "Use fewer channels, or smaller settings.")
        return start()

    @staticmethod
    def step(state: Stream, block: Any) -> tuple[Stream, Any]:
        """The state after `(samples, channels)`, and as many samples of the sources.

        They are `state.latency` samples late. Outside `jit`, they are a NumPy array.
        """
        return state.step(block)

    def stream(self, shape: Shape, reference: int, key: Array) -> Stream:
        """`init`, once the settings are resolved."""
        adapter = self.adapter(shape, jnp.eye(shape.channels)[reference], key)
        static = [name for name, (setting, _) in self.settings().items() if setting.is_static]
        settings = tuple((name, getattr(self, name)) for name in static)
        return Stream(
            adapter=jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), adapter),
            origin=Origin(self.name, settings, shape.channels, shape.sources, shape.sample_rate),
        )
