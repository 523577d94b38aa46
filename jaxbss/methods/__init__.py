"""Named recipes over separators, costs and solvers."""

from jaxbss.methods.base import Method
from jaxbss.methods.deconvolution.recipes import NGA, NGALP
from jaxbss.methods.decorrelation.method import Decorrelation
from jaxbss.methods.decorrelation.parra_spence import ParraSpence
from jaxbss.methods.spectral.multiscale import Multiscale
from jaxbss.methods.spectral.recipes import ILRMA, AuxIVA, FastMNMF

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (Multiscale, AuxIVA, ILRMA, FastMNMF, ParraSpence, Decorrelation, NGA, NGALP)
}
