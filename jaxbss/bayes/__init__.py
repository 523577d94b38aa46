"""Bayesian non-stationary ICA: a numpyro model, its Gibbs kernel, and a particle filter."""

import lazy_loader

# numpyro is slow to import, and only `model`, `simulate` and `Gibbs` need it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
