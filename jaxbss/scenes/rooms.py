"""Mix sources in measured or simulated rooms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxbss.errors import InputError
from jaxbss.files import PathLike
from jaxbss.scenes.mixing import Scene, Seed, convolutive, side_by_side
from jaxbss.signals import as_columns

ROOM_METRES = (6.0, 5.0, 3.0)
T60_SECONDS = (0.12, 1.5)
_DISTANCE_METRES = (1.0, 2.0)


def measured(
    sources: Any,
    responses: Sequence[PathLike],
    sample_rate: float,
    *,
    channels: Sequence[int] | None = None,
    **options: Any,
) -> Scene:
    """Mix `(samples, sources)` through one file of impulse responses per source.

    Each file has a channel per microphone, of which `channels` picks some. Other options are as
    for `convolutive`.
    """
    from jaxbss.io import audio  # soundfile is needed for files alone

    count = as_columns(sources, "array of sources").shape[1]
    if len(responses) != count:
        raise InputError(f"{count} sources need {count} response files, not {len(responses)}.")
    files = audio.read_all(responses)
    microphones = files[0].samples.shape[1]
    for path, file in zip(responses, files, strict=True):
        if (file.rate, file.samples.shape[1]) != (sample_rate, microphones):
            raise InputError(
                f"{path} has {file.samples.shape[1]} channels at {file.rate} Hz, where the scene "
                f"has {microphones} at {sample_rate:g} Hz."
            )
    chosen = list(range(microphones) if channels is None else channels)
    if not set(chosen) <= set(range(microphones)):
        raise InputError(f"channels must be from 0 to {microphones - 1}, not {chosen}.")
    filters = side_by_side([file.samples[:, chosen] for file in files]).T
    return convolutive(sources, filters, **options)


def simulated(
    sources: Any,
    sample_rate: int,
    *,
    t60: float = 0.3,
    microphones: int = 2,
    spacing: float = 0.1,
    seed: Seed = 0,
    **options: Any,
) -> Scene:
    """Mix `(samples, sources)` in a 6 x 5 x 3 m room, simulated by pyroomacoustics.

    The microphones are in a line, `spacing` metres apart. The sources stand 1 to 2 m away, each at
    a random angle in its own sector of the half circle. `t60` is the reverberation time in seconds,
    by Sabine's formula. Other options are as for `convolutive`.
    """
    random = np.random.default_rng(seed)
    count = as_columns(sources, "array of sources").shape[1]
    filters = simulated_filters(count, sample_rate, t60, microphones, spacing, random)
    return convolutive(sources, filters, seed=random, **options)


def simulated_filters(
    count: int,
    sample_rate: int,
    t60: float,
    microphones: int,
    spacing: float,
    random: np.random.Generator,
) -> np.ndarray:
    """The responses `(microphones, count, taps)` of the room of `simulated`."""
    try:
        import pyroomacoustics
    except ModuleNotFoundError:
        raise InputError(
            "Simulated rooms need the rooms extra of jaxbss: pip install pyroomacoustics"
        ) from None

    if not T60_SECONDS[0] <= t60 <= T60_SECONDS[1]:
        raise InputError(f"t60 must be from {T60_SECONDS[0]} to {T60_SECONDS[1]} s, not {t60}.")
    if not (1 <= microphones <= 64 and spacing > 0 and spacing * (microphones - 1) < 5):
        raise InputError(
            f"{microphones} microphones {spacing} m apart do not fit: use 1 to 64, within 5 m."
        )
    absorption, order = pyroomacoustics.inverse_sabine(t60, ROOM_METRES)
    room = pyroomacoustics.ShoeBox(
        ROOM_METRES, fs=sample_rate, materials=pyroomacoustics.Material(absorption), max_order=order
    )
    centre = np.array([3.1, 1.9, 1.3])  # off the room's axes, so that echoes do not coincide
    offsets = spacing * (np.arange(microphones) - (microphones - 1) / 2)
    room.add_microphone_array(centre[:, None] + np.outer([1, 0, 0], offsets))
    for sector in random.permutation(count):
        angle = np.pi * (sector + random.uniform(0.25, 0.75)) / count
        direction = np.array([np.cos(angle), np.sin(angle), 0.1])
        room.add_source(centre + random.uniform(*_DISTANCE_METRES) * direction)
    room.compute_rir()
    filters = side_by_side([side_by_side(list(responses)) for responses in room.rir])
    return filters.transpose(1, 2, 0)
