import jax
import numpy as np
import pytest

from jaxbss.costs.source_models import Envelope, LowRank
from jaxbss.dsp.observations import observe
from tests.support import complex_normal, mismatch

pytestmark = pytest.mark.usefixtures("full_precision")


@pytest.fixture
def full_precision():
    with jax.default_matmul_precision("highest"):
        yield


@pytest.fixture
def outputs(scene, full_precision):
    observations = observe(scene.mixture.T[:, :8000], 256)
    unmixing = complex_normal(np.random.default_rng(0), 2, 2, 129)
    return observations, unmixing, np.asarray(observations.powers(unmixing), float)


def mean(observations, values):
    return np.einsum("f,fkt,t->", observations.support.bins, values, observations.support.frames)


@pytest.mark.parametrize("laplace", [True, False])
def test_envelope_cost_is_the_negative_log_likelihood(outputs, laplace):
    observations, unmixing, powers = outputs
    levels = np.broadcast_to(np.tensordot(observations.support.bins, powers, 1), powers.shape)
    expected = 2 * np.sqrt(levels) if laplace else powers / levels + np.log(levels)
    *_, cost = Envelope(gains=np.eye(2, dtype="f"), laplace=laplace).update(observations, unmixing)
    assert cost == pytest.approx(mean(observations, expected), rel=1e-4)


@pytest.mark.parametrize(
    ("gains", "learns"), [(np.eye(2), False), ([[1, 0.1], [0.2, 1], [1, 1]], True)]
)
def test_low_rank_cost_is_the_negative_log_likelihood_and_falls(outputs, gains, learns):
    observations, unmixing, powers = outputs
    gains, costs = np.float32(gains), []
    model = LowRank.start(observations.support, gains, 3, jax.random.key(0), learns_gains=learns)
    for _ in range(5):
        spectra = np.reshape(model.spectra, (129, len(gains), 3))
        variances = np.einsum("fsb,sbt,so->fot", spectra, model.activations, model.gains)
        assert mismatch(model.weights, 1 / variances) < 1e-5
        model, _, cost = model.update(observations, unmixing)
        assert cost == pytest.approx(
            mean(observations, powers / variances + np.log(variances)), abs=1e-4
        )
        costs.append(cost)
    assert (np.diff(costs) < 0).all()
    assert np.array_equal(model.gains, gains) != learns
