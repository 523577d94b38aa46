"""Say when a finished fit cannot be trusted, and why."""

import warnings

import numpy as np

from jaxbss.errors import CALLER, InputError, SeparationWarning, listed
from jaxbss.separation import Separation, Status

_POOR_DB = 3


def check_result(result: Separation, first: int) -> None:
    """Say so if the fit cannot be trusted. Sources are numbered from `first`."""
    if result.status == Status.DIVERGED and result.method.plug_ins:
        raise InputError(
            f"{result.method.name} diverged after {result.iterations} iterations. Check that your "
            f"{listed(result.method.plug_ins)} and its derivatives are finite, at zero too, and "
            "that a model's variances are positive."
        )
    if result.status == Status.DIVERGED and result.method.has_users_steps:
        raise InputError(
            f"{result.method.name} diverged after {result.iterations} iterations. Lower the "
            "solver's step or learning rate, or leave solver out."
        )
    if result.status == Status.DIVERGED:
        raise FloatingPointError(
            f"{result.method.name} diverged after {result.iterations} iterations. This is a fault "
            "in jaxbss: please report it with the input. Another method may work."
        )
    if message := concern(result, first):
        warnings.warn(message, SeparationWarning, stacklevel=CALLER)


def concern(result: Separation, first: int) -> str | None:
    """Why a finished fit should be doubted, if it should. Sources are numbered from `first`."""
    method = result.method
    if result.status == Status.UNIDENTIFIABLE:
        mixed = np.flatnonzero(result.unidentified)
        which = "these sources"
        if len(mixed) < len(result.unidentified):
            which = (
                f"source{'s' * (len(mixed) > 1)} {listed(mixed + first)} (counting from {first})"
            )
        doubt = f"{method.name} cannot identify {which}, so they may still be mixed"
        cut_short = not result.converged and method.tolerance > 0
        also = f" Nor did it converge in {result.iterations} iterations." if cut_short else ""
        return f"{doubt}: {method.assumption}.{also}"
    if result.status == Status.NOT_CONVERGED and result.posterior:
        return (
            f"The chains of {method.name} disagree: R-hat is {result.posterior.r_hat:.2f}, so the "
            "intervals cannot be trusted. Raise iterations."
        )
    if result.status == Status.NOT_CONVERGED:
        return (
            f"{method.name} did not converge in {result.iterations} iterations. Raise iterations, "
            "or set tolerance=0 to run a fixed number."
        )
    if result.quality is not None and result.quality < _POOR_DB:
        return (
            f"The sources seem poorly separated, at about {result.quality:z.0f} dB SI-SDR. Check "
            "the number of sources, and that all channels start at the same moment. A longer "
            "recording or more microphones would help."
        )
    return None
