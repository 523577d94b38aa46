"""Fit to MNE's recordings, and hand the result to MNE as one of its own."""

from typing import Any

import mne
import numpy as np

from jaxbss.checks import instantaneous_method
from jaxbss.dsp import drift
from jaxbss.entrance import separate
from jaxbss.errors import InputError
from jaxbss.methods.base import Method
from jaxbss.separators.instantaneous import InstantaneousSeparator


def fit_mne(
    raw: mne.io.BaseRaw,
    method: str | Method = "picard",
    *,
    picks: Any = "data",
    highpass: float | None = 1.0,
    **arguments: Any,
) -> mne.preprocessing.ICA:
    """Fit to a high-passed copy of `raw`, without its bad channels and its stretches marked bad.

    Args:
        raw: It is not changed.
        method: An instantaneous method, by name or as an object.
        picks: The channels, as for `raw.pick`.
        highpass: The cutoff in Hz, or None for data that is filtered already.
        **arguments: For `jaxbss.separate`, such as `sources=20`.
    """
    if not isinstance(raw, mne.io.BaseRaw):
        raise InputError(
            f"fit_mne takes a Raw, not {type(raw).__name__}. For other data, call jaxbss.separate "
            "on (samples, channels), and then to_mne."
        )
    method, chosen = instantaneous_method(method, "fit_mne"), raw.copy().pick(picks, exclude="bads")
    x, rate = chosen.get_data(reject_by_annotation="NaN", verbose=False).T, raw.info["sfreq"]
    mask = np.isnan(x).all(1)
    x[mask] = 0
    if highpass is not None:
        x = drift.highpass(x, rate, highpass, mask)
    # Volts and teslas cannot be compared, so each kind of sensor gets its own unit.
    kinds, units = np.array(chosen.get_channel_types()), np.ones(x.shape[1])
    for kind in set(kinds):
        units[kinds == kind] = np.median(x[:, kinds == kind].std(0)) or 1
    result = separate(x / units, method, sample_rate=rate, mask=mask, **arguments)
    ica = to_mne(result.separator, chosen.info)
    ica.pre_whitener_ *= units[:, None]
    ica.n_iter_, ica.n_samples_ = result.iterations, int((~mask).sum())
    return ica


def to_mne(separator: Any, info: mne.Info) -> mne.preprocessing.ICA:
    """The MNE `ICA` that does what `separator` does.

    `info` must have just the channels that it was fitted to, in that order. The data must have been
    in MNE's units, as `raw.get_data().T` is.
    """
    if not isinstance(separator, InstantaneousSeparator) or separator.unmixing.ndim != 2:
        raise InputError(
            "to_mne takes one separator of an instantaneous method, such as result.separator, not "
            f"this {type(separator).__name__}."
        )
    if info["nchan"] != separator.channels:
        raise InputError(
            f"The separator was fitted to {separator.channels} channels, but info has "
            f"{info['nchan']}. Pick the fitted ones first."
        )
    units, count = np.asarray(separator.units, float)[:, None], len(separator.order)
    axes, sizes, turn = np.linalg.svd(np.asarray(separator.mixing, float) / units)
    # MNE wants a whole number of components to be at least 2 here, and reads n_components_.
    ica = mne.preprocessing.ICA(n_components=count if count > 1 else None, verbose=False)
    ica.info, ica.ch_names = info.copy(), list(info["ch_names"])
    ica.pre_whitener_, ica.pca_components_ = units, axes.T
    ica.pca_mean_ = np.asarray(separator.origin, float).sum(0) / units[:, 0]
    ica.pca_explained_variance_ = np.pad(sizes**2, (0, separator.channels - count))
    ica.mixing_matrix_, ica.unmixing_matrix_ = sizes[:, None] * turn, turn.T / sizes
    ica.n_components_, ica.current_fit, ica.reject_ = count, "raw", None
    ica._update_ica_names()  # there is no public way but to save it and read it back
    return ica
