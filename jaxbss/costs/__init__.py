"""Costs: pure functions of a separator's parameters and of statistics of the data."""

from jaxbss.costs.decorrelation import Correlations, cross_correlation
from jaxbss.costs.ggd import ggd_likelihood
from jaxbss.costs.information import block_log_determinant, entropy, mutual_information, negentropy
from jaxbss.costs.statistics import correlations

__all__ = [
    "Correlations",
    "block_log_determinant",
    "correlations",
    "cross_correlation",
    "entropy",
    "ggd_likelihood",
    "mutual_information",
    "negentropy",
]
