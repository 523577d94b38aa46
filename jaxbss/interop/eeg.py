"""Fit to MNE's recordings, and hand the result to MNE as one of its own."""

from typing import Any

import mne
import numpy as np

from jaxbss import entrance
from jaxbss.checks import instantaneous_method
from jaxbss.dsp import drift
from jaxbss.errors import InputError, listed
from jaxbss.methods.base import Method
from jaxbss.separators.instantaneous import InstantaneousSeparator
from jaxbss.signals import as_mask

# A fit whose channels are this much larger than the recording's was made in other units.
_MOST_LARGER = 100
_SAME = 1e-3


def fit_mne(
    recording: mne.io.BaseRaw | mne.BaseEpochs,
    method: str | Method = "picard",
    *,
    picks: Any = "data",
    highpass: float | None = 1.0,
    sources: float | str | None = None,
    seed: int = 0,
    mask: Any = None,
    **settings: Any,
) -> mne.preprocessing.ICA:
    """Fit to a high-passed copy, without the bad channels and the stretches marked bad.

    Args:
        recording: A `Raw` or `Epochs`, which is not changed.
        method: An instantaneous method, by name or as an object.
        picks: The channels, as for `recording.pick`.
        highpass: The cutoff in Hz, or None for data that is filtered already.
        sources, seed, mask, **settings: As for `jaxbss.separate`.
    """
    _check_kind(recording, "fit_mne")
    method = instantaneous_method(method, "fit_mne")
    chosen = recording.copy().load_data().pick(picks, exclude="bads")
    _check_channels(chosen)
    (x, bad), rate = _samples(chosen), recording.info["sfreq"]
    bad |= False if mask is None else as_mask(mask, len(x))
    x[bad] = 0
    if not (finite := np.isfinite(x)).all():
        sample, channel = np.argwhere(~finite)[0]
        raise InputError(
            f"{chosen.ch_names[channel]} is not finite at {sample / rate:g} s. Mark the channel or "
            "the stretch as bad."
        )
    x = x @ _projector(chosen).T
    if highpass is not None:
        x = drift.highpass(x, rate, highpass, bad)
    # Volts and teslas cannot be compared, so each kind of sensor gets its own unit.
    kinds, units = np.array(chosen.get_channel_types()), np.ones(x.shape[1])
    for kind in set(kinds):
        units[kinds == kind] = np.median(x[:, kinds == kind].std(0)) or 1
    result = entrance.run(
        x / units,
        method,
        sample_rate=rate,
        sources=sources,
        seed=seed,
        settings=settings,
        mask=bad,
        names=chosen.ch_names,
    )
    ica = _export(result.separator, chosen.info, method.name)
    ica.pre_whitener_ *= units[:, None]
    ica.current_fit = "raw" if isinstance(recording, mne.io.BaseRaw) else "epochs"
    ica.n_iter_, ica.n_samples_ = result.iterations, int((~bad).sum())
    return ica


def to_mne(separator: Any, recording: Any) -> mne.preprocessing.ICA:
    """The MNE `ICA` that does what `separator` does.

    `recording` is a `Raw` or `Epochs` with just the channels that it was fitted to, in that order.
    The fit must have been in MNE's units, as `raw.get_data().T` is.
    """
    if not isinstance(separator, InstantaneousSeparator) or separator.unmixing.ndim != 2:
        raise InputError(
            "to_mne takes one separator of an instantaneous method, such as result.separator, not "
            f"this {type(separator).__name__}."
        )
    _check_kind(recording, "to_mne")
    _check_channels(recording)
    if len(recording.ch_names) != separator.channels:
        raise InputError(
            f"The separator was fitted to {separator.channels} channels, but the recording has "
            f"{len(recording.ch_names)}. Pick the fitted ones first."
        )
    signals = np.moveaxis(recording.get_data(verbose=False), -2, 0).reshape(separator.channels, -1)
    fitted = np.median(np.linalg.norm(np.asarray(separator.mixing, float), axis=1))
    if fitted > _MOST_LARGER * (level := np.median(signals.std(1))):
        raise InputError(
            f"The separator was fitted to channels of size {fitted:.2g}, but the recording's are "
            f"{level:.2g}. MNE keeps EEG in volts: fit to recording.get_data(), not to microvolts."
        )
    if (np.abs(_projector(recording) @ signals - signals).std(1) > _SAME * level).any():
        raise InputError(
            "MNE would apply this recording's projectors again, over these channels, which changes "
            "the data that was fitted. Use fit_mne."
        )
    ica = _export(separator, recording.info, "separator")
    ica.n_iter_, ica.n_samples_ = 0, signals.shape[1]
    return ica


def _check_kind(recording: Any, user: str) -> None:
    if not isinstance(recording, mne.io.BaseRaw | mne.BaseEpochs):
        raise InputError(
            f"{user} takes a Raw or Epochs, not {type(recording).__name__}. See mne.io.read_raw."
        )


def _check_channels(recording: Any) -> None:
    kinds = zip(recording.ch_names, recording.get_channel_types(), strict=True)
    if triggers := [name for name, kind in kinds if kind == "stim"]:
        raise InputError(f"Leave out {listed(triggers)}: ICA would erase the events in it.")


def _samples(recording: Any) -> tuple[np.ndarray, np.ndarray]:
    """`(samples, channels)`, and flags for those that are marked bad or lie at a join."""
    if isinstance(recording, mne.io.BaseRaw):
        x = recording.get_data(reject_by_annotation="NaN", verbose=False).T
        return x, np.isnan(x).all(1) | _joins(recording)
    x = np.hstack(recording.get_data(verbose=False)).T
    return x, np.arange(len(x)) % len(recording.times) == 0


def _projector(recording: Any) -> np.ndarray:
    """What MNE's ICA applies first: the active projectors, over just these channels."""
    names, kinds = recording.ch_names, recording.get_channel_types()
    unit = mne.EvokedArray(np.eye(len(names)), mne.create_info(names, 1, kinds), verbose=False)
    active = [
        mne.Projection(**{**p, "active": False}) for p in recording.info["projs"] if p["active"]
    ]
    return unit.add_proj(active, verbose="error").apply_proj(verbose="error").data


def _joins(raw: mne.io.BaseRaw) -> np.ndarray:
    """Flags for the samples on each side of a join between runs, which no filter may cross."""
    notes, flags = raw.annotations, np.zeros(raw.n_times, bool)
    for onset, text in zip(notes.onset, notes.description, strict=True):
        if text.lower().startswith(("edge", "boundary")):
            sample = round((onset - raw.first_time) * raw.info["sfreq"])
            flags[max(sample - 1, 0) : sample + 1] = True
    return flags


def _export(separator: Any, info: mne.Info, name: str) -> mne.preprocessing.ICA:
    units, count = np.asarray(separator.units, float)[:, None], len(separator.order)
    axes, sizes, turn = np.linalg.svd(np.asarray(separator.mixing, float) / units)
    # MNE reads back only the names of its own methods, and refuses n_components=1.
    known = name if name in ("fastica", "infomax") else "picard"
    ica = mne.preprocessing.ICA(count if count > 1 else None, method=known, verbose=False)
    ica.fit_params = {"fitted_by": f"jaxbss {name}"}
    ica.info, ica.ch_names = info.copy(), list(info["ch_names"])
    ica.pre_whitener_, ica.pca_components_ = units, axes.T
    ica.pca_mean_ = np.asarray(separator.origin, float).sum(0) / units[:, 0]
    ica.pca_explained_variance_ = np.pad(sizes**2, (0, separator.channels - count))
    ica.mixing_matrix_, ica.unmixing_matrix_ = sizes[:, None] * turn, turn.T / sizes
    ica.n_components_, ica.current_fit, ica.reject_ = count, "raw", None
    ica._update_ica_names()  # there is no public way but to save it and read it back
    return ica
