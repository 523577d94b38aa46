import numpy as np
from scipy.signal import lfilter

from experiments.thesis import scenes
from jaxbss.dsp.segmentation import determinant, eigenvalue, single_source_runs
from jaxbss.scenes import convolutive

FRAME, RANDOM = 256, np.random.default_rng(0)
ACTIVE = np.repeat([[1, 1], [1, 0], [1, 1], [0, 1], [1, 1]], [10, 12, 10, 8, 19], 0)
SOURCES = RANDOM.normal(size=(len(ACTIVE) * FRAME, 2)) * np.repeat(ACTIVE, FRAME, 0)
X = np.float32(convolutive(SOURCES, scenes.TABLE_4_1).mixture.T)
KEPT = np.ones(X.shape[1], bool)


def test_the_determinant_is_that_of_the_recursion():
    running = lfilter([1 / FRAME], [1, 1 / FRAME - 1], X[:, None] * X).T[FRAME - 1 :: FRAME]
    expected = np.log(np.linalg.det(running) ** 2)
    np.testing.assert_allclose(determinant(X, KEPT, FRAME), expected, atol=1e-3)


def test_blocks_are_the_longest_runs_with_one_source():
    labels = np.asarray(single_source_runs(eigenvalue, X, KEPT, FRAME, 2))[::FRAME]
    for label, alone in enumerate([[1, 0], [0, 1]]):
        assert (labels == label).sum() >= 7 and (ACTIVE[labels == label] == alone).all()
