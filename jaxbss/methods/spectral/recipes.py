"""The well-known spectral methods."""

from collections.abc import Callable
from typing import ClassVar

from jax import Array

from jaxbss.costs.source_models import Envelope, LowRank, SourceModel, Supplied, assignment
from jaxbss.dsp.observations import Observations
from jaxbss.methods.spectral.base import SpectralMethod
from jaxbss.pytree import pytree
from jaxbss.settings import Setting, plug_in
from jaxbss.solvers.loop import TOLERANCE

MODEL = Setting(
    str,
    "Distribution of a source's spectrum in a frame.",
    choices=("laplace", "gauss"),
    other=plug_in("a function from powers to variances, both (sources, bins, frames)"),
)
BASES = Setting(int, "Spectral patterns per source.", 1, 256)

# How much of each source FastMNMF first expects in the outputs that were dealt to others.
_CROSSTALK = 0.05
# The cost all but stalls while the nearly equal starting bases drift apart.
_PLATEAU = 30


@pytree
class AuxIVA(SpectralMethod):
    """Independent vector analysis: the fastest, and linear.

    Ono, "Stable and fast update rules for independent vector analysis based on auxiliary function
    technique", WASPAA 2011.
    """

    name: ClassVar[str] = "auxiva"

    model: str | Callable[[Array], Array] = MODEL.field("laplace")

    def source_model(self, observations: Observations, sources: int, key: Array) -> SourceModel:
        gains = assignment(sources, observations.spectra.shape[1], observations.support.bins)
        if callable(self.model):
            return Supplied(variances=self.model, gains=gains)
        return Envelope(gains=gains, laplace=self.model == "laplace")


@pytree
class ILRMA(SpectralMethod):
    """Independent low-rank matrix analysis: linear, and suits music as well as speech.

    Kitamura et al., "Determined blind source separation unifying independent vector analysis and
    nonnegative matrix factorization", IEEE/ACM TASLP 2016.
    """

    name: ClassVar[str] = "ilrma"
    plateau: ClassVar[int] = _PLATEAU

    tolerance: float | Array = TOLERANCE.field(3e-4)
    bases: int = BASES.field(2)

    def source_model(self, observations: Observations, sources: int, key: Array) -> SourceModel:
        support = observations.support
        gains = assignment(sources, observations.spectra.shape[1], support.bins)
        return LowRank.start(support, gains, self.bases, key, learns_gains=False)


@pytree
class FastMNMF(SpectralMethod):
    """FastMNMF2: models reverberation, and takes more sources than microphones.

    Sekiguchi et al., "Fast multichannel nonnegative matrix factorization with directivity-aware
    jointly-diagonalizable spatial covariance matrices for blind source separation", IEEE/ACM TASLP
    2020.
    """

    name: ClassVar[str] = "fastmnmf"
    plateau: ClassVar[int] = _PLATEAU
    underdetermined: ClassVar[bool] = True
    wiener: ClassVar[bool] = True

    tolerance: float | Array = TOLERANCE.field(5e-4)
    bases: int = BASES.field(8)

    def source_model(self, observations: Observations, sources: int, key: Array) -> SourceModel:
        support = observations.support
        gains = assignment(sources, observations.spectra.shape[1], support.bins) + _CROSSTALK
        return LowRank.start(support, gains, self.bases, key, learns_gains=True)
