"""Costs: pure functions of a separator's parameters and of statistics of the data."""

from jaxbss.costs.decorrelation import Correlations, cross_correlation
from jaxbss.costs.ggd import ggd_likelihood
from jaxbss.costs.statistics import correlations

__all__ = ["Correlations", "correlations", "cross_correlation", "ggd_likelihood"]
