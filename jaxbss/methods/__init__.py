"""Named recipes over separators, costs and solvers."""

from jaxbss.methods.base import Method
from jaxbss.methods.bayesian.recipes import NSICASMC, NSICAGibbs
from jaxbss.methods.deconvolution.recipes import NGA, NGALP
from jaxbss.methods.decorrelation.method import Decorrelation
from jaxbss.methods.decorrelation.parra_spence import ParraSpence
from jaxbss.methods.instantaneous.blocks import STFD, Pham
from jaxbss.methods.instantaneous.cumulants import FOBI, JADE, PCA, Comon
from jaxbss.methods.instantaneous.information import MutualInformation
from jaxbss.methods.instantaneous.lagged import AMUSE, SOBI, ARLikelihood
from jaxbss.methods.instantaneous.likelihood import FastICA, Infomax, Picard
from jaxbss.methods.instantaneous.noisy import EM
from jaxbss.methods.online import EASI, SAD, HeraultJutten, OnlineIVA
from jaxbss.methods.spectral.multiscale import Multiscale
from jaxbss.methods.spectral.recipes import ILRMA, AuxIVA, FastMNMF

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        *(Multiscale, AuxIVA, ILRMA, FastMNMF, ParraSpence, Decorrelation, NGA, NGALP),
        *(Picard, FastICA, Infomax, MutualInformation, EM, JADE, Comon, FOBI),
        *(SOBI, AMUSE, ARLikelihood, Pham, STFD, PCA),
        *(OnlineIVA, EASI, HeraultJutten, SAD, NSICAGibbs, NSICASMC),
    )
}
