"""Differentiable blind source separation in JAX."""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi load on first use, so that `jaxbss --help` does not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
