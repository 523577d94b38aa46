"""Run a function over a long recording in overlapping blocks, and fade each into the next."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

# Values in a block, and the seconds at each of its edges that are thrown away, and that fade.
_VALUES, _MARGIN_SECONDS, _FADE_SECONDS = 2**22, 1.5, 0.1
_MOST_SECONDS, _LEAST_SECONDS = 33, 8

Render = Callable[[np.ndarray], np.ndarray]


def block_length(channels: int, rate: float) -> int:
    """A power of two, so that it needs no padding."""
    seconds = np.clip(_VALUES / (channels * rate), 2 * _LEAST_SECONDS, _MOST_SECONDS)
    return 2 ** int(np.log2(seconds * rate))


def rendered(x: Any, rate: float, spans: Iterable[tuple[int, int, Render]]) -> Iterator[np.ndarray]:
    """The output, in order, of each `(start, stop, render)`. Those must cover `x` end to end.

    `render` maps `(samples, channels)` to `(samples, outputs)`, and is always given one length.
    """
    samples, channels = x.shape
    length = min(block_length(channels, rate), samples)
    margin, fade = round(_MARGIN_SECONDS * rate), round(_FADE_SECONDS * rate)
    hop = max(length - 2 * margin - fade, 1) if length < samples else samples
    rise = np.sin(np.linspace(0, np.pi / 2, fade, dtype=np.float32))[:, None] ** 2
    tail = None
    for first, last, render in spans:
        for start in range(first, last, hop):
            stop, begin = min(start + hop, last), int(np.clip(start - margin, 0, samples - length))
            output = np.array(
                render(x[begin : begin + length])[start - begin : stop - begin + fade]
            )
            if tail is not None:
                output[: len(tail)] = tail + rise[: len(tail)] * (output[: len(tail)] - tail)
            tail = output[stop - start :]
            yield output[: stop - start]
