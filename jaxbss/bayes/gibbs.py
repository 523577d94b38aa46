"""One sweep of the Gibbs sampler."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.bayes import conditionals, moves
from jaxbss.bayes.draw import Data, Draw
from jaxbss.bayes.prior import Parameters

_NARROWEST = 32


class Findings(NamedTuple):
    """What a sweep learns on the way, and the next has no need of."""

    estimates: Array  # (sources, samples): their conditional mean, which is steadier than a draw
    mixing: Array  # that they go with
    log_likelihood: Array  # of the mixing and the parameters that the sweep began with


@jax.default_matmul_precision("highest")
def sweep(
    key: Array, data: Data, draw: Draw, widths: tuple[int, ...] | None = None
) -> tuple[Draw, Findings]:
    """Update every unknown once. `widths` are those of the scale move's blocks."""
    keys, prior = jax.random.split(key, 7), data.prior
    draw, log_likelihood = conditionals.draw_states(keys[0], data, draw)
    if prior.drift is None:
        draw = moves.move_drift(keys[1], data, draw)
    draw, estimates = conditionals.draw_sources(keys[2], data, draw)
    findings = Findings(estimates, draw.mixing, log_likelihood)
    draw = conditionals.draw_mixing(keys[3], data, draw)
    draw = moves.move_shear(keys[4], data, draw)
    draw = moves.move_scale(keys[5], data, draw, widths or _usual_widths(len(data.kept)))
    if len(prior.known()) < len(Parameters._fields):
        draw = conditionals.draw_parameters(keys[6], data, draw)
    return draw, findings


def start_at(mixing: Array, parameters: Parameters) -> Draw:
    """A draw to sweep from, given a path `(channels, sources, samples)`."""
    return Draw(mixing, jnp.zeros_like(mixing[0]), jnp.zeros(mixing.shape[1:], int), parameters)


def _usual_widths(samples: int) -> tuple[int, ...]:
    """Three, from a few dozen samples to half of them all."""
    widest = max(samples // 2, 4)
    narrowest = min(_NARROWEST * max(round((samples / 1000) ** 0.5), 1), widest)
    return narrowest, round((narrowest * widest) ** 0.5), widest
