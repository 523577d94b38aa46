"""The parameters of the non-stationary model, and what is believed of them beforehand."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbss.errors import InputError, unknown
from jaxbss.pytree import is_traced, pytree
from jaxbss.settings import Setting
from jaxbss.signals import working_type

OFF_VARIANCE = (
    1e-4  # of a source that is switched off. Zero would freeze the shear and scale moves.
)
# The means, then the variances, of the first and last component, and the odds of staying in one.
FAMILIES = {"sparse": ((0, 0), (0.1, 1.9), 0.8), "bimodal": ((-0.7, 0.7), (0.5, 0.5), 0.8)}
# More sources than channels can be told apart only if their states are distinct.
_DISTINCT = {"sparse": ((0, 0), (0.01, 1.3), 0.92), "bimodal": ((-0.8, 0.8), (0.03, 0.03), 0.8)}
_COUNT, _POSITIVE = Setting(int, "", 1, 16), Setting(float, "", 1e-30)


class Parameters(NamedTuple):
    """All that does not change with time."""

    means: Any  # (sources, components)
    variances: Any  # (sources, components)
    transitions: Any  # (sources, from component, to component)
    noise: Any  # (channels, channels), the covariance
    drift: Any  # the variance of each step of each entry of the mixing matrix

    def as_arrays(self) -> "Parameters":
        """All in the working precision, so that no two of them compile differently."""
        return Parameters(*(jnp.asarray(value, working_type()) for value in self))


@pytree
class Prior:
    """The priors of `model`. The defaults suit data whose root mean square is about 1.

    Attributes:
        sources: How many, which may be more than the channels.
        components: Gaussians in each source's density.
        switching: Whether each source has one more component, the first, in which it is off.
        first_variance: Of each entry of the first mixing matrix.
        drift_shape, drift_scale: Of the drift's inverse gamma density.
        noise_freedom, noise_scale: The noise covariance is inverse Wishart, with `channels - 1 +
            noise_freedom` degrees of freedom and `noise_scale` times the identity.
        variance_shape, variance_scale: Of each component's inverse gamma variance.
        mean_variance: Of each component's mean.
        concentration: Of each Dirichlet row of transitions.
        means, variances, transitions, noise, drift: Known values, which are then not learned.
            One source's stand for all, and `noise` may be one variance.
    """

    sources: int = dataclasses.field(default=2, metadata={"static": True})
    components: int = dataclasses.field(default=2, metadata={"static": True})
    switching: bool = dataclasses.field(default=False, metadata={"static": True})
    first_variance: Any = 1.0
    drift_shape: Any = 1.0
    drift_scale: Any = 1e-5
    noise_freedom: Any = 2.0
    noise_scale: Any = 2e-3
    variance_shape: Any = 1.0
    variance_scale: Any = 1e-2
    mean_variance: Any = 1.0
    concentration: Any = 1.0
    means: Any = None
    variances: Any = None
    transitions: Any = None
    noise: Any = None
    drift: Any = None

    @property
    def size(self) -> int:
        """The number of states of each source."""
        return self.components + self.switching

    def checked(self, channels: int) -> "Prior":
        """A copy whose known values are arrays of their full shapes, if they are valid."""
        values: dict[str, Any] = {}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.name in ("sources", "components"):
                values[field.name] = _COUNT.check_static(field.name, value)
            elif isinstance(field.default, float):
                values[field.name] = _POSITIVE.check(field.name, value)
        each = self.sources, self.size
        shapes = Parameters(each, each, (*each, self.size), (channels, channels), ())
        for name, shape in shapes._asdict().items():
            if (value := getattr(self, name)) is not None:
                values[name] = _known(name, value, shape)
        return dataclasses.replace(self, **values)

    def start(
        self, channels: int, family: str = "sparse", noise: Any = 0.01, drift: Any = 1e-4
    ) -> Parameters:
        """Values to start from: the known ones, and else those of `family`, `noise` and `drift`."""
        if family not in FAMILIES:
            raise unknown("family", family, FAMILIES)
        *ends, stay = (_DISTINCT if self.sources > channels else FAMILIES)[family]
        places, leave = np.linspace(0, 1, self.components), (1 - stay) / max(self.size - 1, 1)
        means, variances = (
            np.tile(
                np.r_[[off] * self.switching, np.interp(places, (0, 1), pair)], (self.sources, 1)
            )
            for off, pair in zip((0, OFF_VARIANCE), ends, strict=True)
        )
        rows = np.where(np.eye(self.size), 1 - leave * (self.size - 1), leave)
        noise, drift = _known("noise", noise, (channels, channels)), _known("drift", drift, ())
        guesses = Parameters(means, variances, np.tile(rows, (self.sources, 1, 1)), noise, drift)
        known = self.checked(channels).known()
        return guesses._replace(**known).as_arrays()

    def known(self) -> dict[str, Any]:
        """The parameters that are not learned, by name."""
        values = {name: getattr(self, name) for name in Parameters._fields}
        return {name: value for name, value in values.items() if value is not None}

    def holding(self, parameters: Parameters) -> Parameters:
        """`parameters`, with the known values and those of the off state put back."""
        if self.switching:
            parameters = parameters._replace(
                means=parameters.means.at[:, 0].set(0),
                variances=parameters.variances.at[:, 0].set(OFF_VARIANCE),
            )
        return parameters._replace(**self.known())


def _known(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    library: Any = jnp if is_traced(value) else np
    try:
        array = library.asarray(value, float)
        array = array * np.eye(shape[0]) if name == "noise" and array.ndim < 2 else array
        array = library.broadcast_to(array, shape)
    except (TypeError, ValueError):
        raise InputError(f"The {name} must be numbers that fit the shape {shape}.") from None
    if library is np:
        tests = {
            "means": ("finite", lambda: True),
            "transitions": (
                "rows of probabilities",
                lambda: (array >= 0).all() and np.allclose(array.sum(-1), 1),
            ),
            "noise": (
                "symmetric and positive definite",
                lambda: np.allclose(array, array.T) and np.linalg.eigvalsh(array)[0] > 0,
            ),
        }
        wanted, holds = tests.get(name, ("positive", lambda: (array > 0).all()))
        if not (np.isfinite(array).all() and holds()):
            raise InputError(f"The {name} must be {wanted}.")
    return jnp.asarray(array, float)
