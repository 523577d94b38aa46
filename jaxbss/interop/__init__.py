"""jaxbss for users of scikit-learn and MNE. Each needs its extra: `sklearn` or `mne`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
