import numpy as np
import pytest

from jaxbss.bayes.chains import restarts
from jaxbss.bayes.draw import Draw


def chain(degrees):
    angles = np.radians(degrees)[:, None] + np.zeros(40)
    return Draw(*[None] * len(Draw._fields))._replace(
        mixing=np.float32([np.cos(angles), np.sin(angles)])
    )


@pytest.mark.parametrize(("lead", "kept"), [(0, 120), (1.5, 120), (9, 150)])
def test_a_lone_chain_joins_the_others_unless_it_is_far_likelier(lead, kept):
    ends = [chain(d) for d in ([0, 60, 150], [0, 60, 120], [240, 120, 0], [2, 62, 122])]
    scatter = np.resize([-1.0, 1.0], 20)
    for end in restarts(ends, [scatter + lead, scatter, scatter, scatter]):
        degrees = np.degrees(np.arctan2(*end.mixing[::-1, :, 0])).round() % 180
        assert degrees.max() == pytest.approx(kept, abs=3)
