import pickle

import numpy as np
import pytest

import jaxbss
from tests.sources import amari, mixed, varied
from tests.support import mismatch

estimator_checks = pytest.importorskip("sklearn.utils.estimator_checks")
X = mixed(varied()).astype(float) + 1e6


# Its data is a few dozen Gaussian samples, about which jaxbss rightly warns.
@pytest.mark.filterwarnings("ignore::jaxbss.errors.SeparationWarning")
def test_passes_scikit_learns_checks():
    results = estimator_checks.check_estimator(jaxbss.interop.ICA(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_separates_and_mixes_again():
    ica = pickle.loads(pickle.dumps(jaxbss.interop.ICA(method="fastica", tol=1e-5).fit(X)))
    sources = ica.transform(X)
    assert amari(ica.components_) < 0.02 and mismatch(sources, ica.separator_(X)) < 1e-5
    np.testing.assert_allclose(ica.inverse_transform(sources), X, atol=1e-4, rtol=0)
    assert ica.get_feature_names_out().tolist() == ["ica0", "ica1", "ica2"]


def test_a_method_with_filters_is_refused():
    with pytest.raises(ValueError, match=r"auxiva does not fit\. Use one of picard"):
        jaxbss.interop.ICA(method="auxiva").fit(X)
