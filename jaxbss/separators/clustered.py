"""A separator for more sources than channels."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbss.dsp import clusters, small
from jaxbss.dsp.observations import observe
from jaxbss.dsp.stft import OVERLAP, istft
from jaxbss.dsp.sums import add
from jaxbss.pytree import pytree
from jaxbss.separators.projected import ProjectedSeparator

_PRIOR_STEPS = 3
_SOFTNESS, _LEAST_SHARE = 0.8, 1e-5


@pytree
class ClusteredSeparator(ProjectedSeparator):
    """A Wiener filter from each source's spatial covariance, and its share of each frame and bin.

    Duong, Vincent and Gribonval, "Under-determined reverberant audio source separation using a
    full-rank spatial covariance model", IEEE TASLP 2010.

    Attributes:
        covariances: `(components, rank, rank, bins)`, of the projected channels, at any scale.
    """

    covariances: Array

    @property
    def window(self) -> int:
        """The length of the analysis window in samples."""
        return 2 * (self.covariances.shape[-1] - 1)

    @property
    def count(self) -> int:
        """The number of components."""
        return len(self.covariances)

    def components(self, signals: Array, valid: Array, channel: Array) -> Array:
        signals = self.project @ signals
        level = jnp.sqrt((signals**2).sum() / (len(signals) * jnp.maximum(valid.sum(), 1)) + 1e-30)
        observations = observe(signals / level, self.window)
        whitener, (bins, rank, frames) = observations.whitener, observations.spectra.shape
        white = small.matmul(small.matmul(whitener, self.covariances), small.adjoint(whitener))
        white = clusters.loaded(white)
        distances = clusters.distances(observations, white)
        reliabilities = clusters.reliabilities(observations)

        def reshare(_: int, shares: Array) -> Array:
            priors = clusters.frame_priors(observations, shares * reliabilities)
            return clusters.share(priors, distances, rank)[0]

        shares = jax.lax.fori_loop(0, _PRIOR_STEPS, reshare, jnp.ones_like(distances))
        variances = ((shares + _LEAST_SHARE) ** _SOFTNESS).swapaxes(0, 1)
        total = add(white[k][..., None] * variances[k] for k in range(self.count))
        root = small.whitener(total.reshape(rank, rank, -1))
        spectra = observations.spectra.swapaxes(0, 1).reshape(rank, -1)
        solved = small.matvec(small.adjoint(root), small.matvec(root, spectra))
        pickup = small.matmul(self.restore[channel][None, :, None], small.invert(whitener)[0])
        gains, solved = small.matmul(pickup, white)[:, 0], solved.reshape(rank, bins, frames)
        heard = variances * add(gains[:, m, :, None] * solved[m] for m in range(rank))
        return level * istft(heard.swapaxes(0, 1), signals.shape[1]) * valid

    def is_consistent(self) -> bool:
        rank, channels = self.project.shape
        return (
            self.covariances.shape[1:-1] == (rank, rank)
            and self.restore.shape == (channels, rank)
            and self.window > 0
            and self.window % OVERLAP == 0
            and self.indices_are_within(self.count)
        )
