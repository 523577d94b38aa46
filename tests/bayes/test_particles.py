import itertools

import jax
import numpy as np
import pytest
from scipy import special, stats

import jaxbss
from experiments.nsica import scenes
from jaxbss import bayes
from jaxbss.bayes import particles

SCENE = scenes.switching("B", 0)
TRACKER = bayes.ParticleFilter(prior=SCENE.prior, particles=200)


@pytest.mark.parametrize("most_joint", [4, 3], ids=["states listed", "states sampled"])
def test_the_evidence_matches_enumeration(most_joint, monkeypatch):
    monkeypatch.setattr(particles, "MOST_JOINT", most_joint)
    odds = np.array([[0.8, 0.2], [0.3, 0.7]])
    prior = bayes.Prior(means=[-1, 1], variances=1e-6, transitions=odds, noise=0.1, drift=0.01)
    x, terms = SCENE.x[:4], []
    for path in np.reshape(list(itertools.product(range(2), repeat=8)), (-1, 4, 2)):
        # Given the sources, each channel is Gaussian.
        walk = 1 + 0.01 * np.minimum.outer(range(4), range(4))
        covariance = (2 * path - 1) @ (2 * path - 1).T * walk + 0.1 * np.eye(4)
        chance = np.log(odds[path[:-1], path[1:]]).sum() - np.log(4)
        terms.append(chance + stats.multivariate_normal(cov=covariance).logpdf(x.T).sum())
    tracker = bayes.ParticleFilter(prior=prior, particles=300 + most_joint, lag=0)

    def evidence(key):
        return tracker.step(tracker.init(key, prior.start(2)), x)[1].log_evidence.sum()

    found = jax.lax.map(evidence, jax.random.split(jax.random.key(0), 200))
    assert special.logsumexp(found) - np.log(200) == pytest.approx(
        special.logsumexp(terms), abs=0.03
    )


def test_a_stream_gives_the_same_however_it_is_cut_and_its_state_does_not_grow():
    start = TRACKER.init(jax.random.key(0), SCENE.prior.start(2))
    state, parts = start, []
    for block in SCENE.x.reshape(4, 250, 2):
        state, estimate = TRACKER.step(state, block)
        parts.append(estimate.sources)
    whole = TRACKER.step(start, SCENE.x)[1].sources
    np.testing.assert_allclose(np.concatenate(parts), whole, atol=1e-5)
    assert jax.tree.map(np.shape, state) == jax.tree.map(np.shape, start)
    delayed = SCENE._replace(sources=SCENE.sources[: -TRACKER.lag])
    assert scenes.pairing(delayed, whole[TRACKER.lag :], 200)[0] > 23


def test_it_stays_finite_through_silence_and_a_spike():
    x = SCENE.x.copy()
    x[300:400], x[450] = 0, 1e3
    estimate = TRACKER.step(TRACKER.init(jax.random.key(0), SCENE.prior.start(2)), x)[1]
    assert all(np.isfinite(part).all() for part in estimate)


def test_mistakes_are_named():
    with pytest.raises(jaxbss.InputError, match="noise must be"):
        bayes.Prior().start(2, noise=-0.1)
    with pytest.raises(jaxbss.InputError, match=r"\(samples, 2\), not \(2, 1\)"):
        TRACKER.step(TRACKER.init(jax.random.key(0), SCENE.prior.start(2)), SCENE.x[0])
