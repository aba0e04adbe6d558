"""The likelihood of a learner whose decisions put walls around Gaussian quantities that nobody saw.

Given θ, the n hidden values are independent: design · θ, plus noise. The log says exactly that the
learner's rule, applied to them, gives its decisions. Sampling them beside θ is therefore exact.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp

from irlbench.core import Gaussian, Likelihood
from irlbench.core.arrays import Array, Floats, Scalar, padded
from irlbench.core.compiling import compiled, times
from irlbench.core.likelihood import Settings
from irlbench.samplers.polytope import Polytope
from irlbench.samplers.propagation import Sites, log_chance
from irlbench.samplers.walls import Enclosure

# In units of reward.
REACH = 100.0


class Hidden(Protocol):
    """A log as arrays: a pytree, so that one compilation serves all logs of a shape."""

    @property
    def design(self) -> Array:
        """Of shape (n, d)."""

    @property
    def real(self) -> Array:
        """Which values are no padding."""

    def effective(self, theta: Array, settings: Settings) -> Array:
        """θ in the unit in which the walls stay put, whatever the settings."""

    def spread(self, settings: Settings) -> Array:
        """The standard deviation of each value's noise."""

    def allows(self, values: jax.Array) -> jax.Array:
        """Whether the learner's rule gives the log."""

    def tilt(self, values: jax.Array) -> Scalar:
        """The log density of the values less that of their Gaussian, for those that have another."""


def residuals(hidden: Hidden, values: jax.Array, theta: Array, settings: Settings) -> jax.Array:
    """The noise in the hidden values, in standard deviations."""
    means = times(hidden.design, hidden.effective(theta, settings))
    return (values - means) / hidden.spread(settings)


class Facets(NamedTuple):
    """The hidden values fall into T independent parts, each within a union of some of P polytopes."""

    normals: Floats  # (P, m, n / T)
    offsets: Floats  # (P, m)
    owns: Array  # (T, P)
    sites: Sites  # to start from

    def of(self, pieces: Any) -> tuple[Polytope, Sites]:
        """The walls and the sites at this index."""
        return jax.tree.map(lambda x: x[pieces], (Polytope(*self[:2]), self.sites))


@dataclass(frozen=True, eq=False, kw_only=True)
class WalledLikelihood(Likelihood):
    """The `enclosure` holds the points loadings · hidden values.

    `approximation` is of θ and the hidden values together. A draw takes so many `trajectories`.
    `exact_walls` promises that the enclosure holds just what the hidden values' own test allows.
    Unless it `has_scale`, it is the same for any multiple of θ and the noise level together.
    Its `rivals` start in other modes, which no chain reaches from here. Each comes with its probability.
    """

    hidden: Hidden
    enclosure: Enclosure
    loadings: Floats
    approximation: Gaussian
    trajectories: int
    exact_walls: bool = False
    has_scale: bool = True
    rivals: Sequence[tuple[float, "WalledLikelihood"]] = ()

    def start(self, shift: Floats) -> Floats:
        """θ and hidden values that the log allows, near this point of the whitened approximation."""
        raise NotImplementedError

    def polytopes(self) -> list[list[Polytope]]:
        """For each independent part of the hidden values, the likeliest pieces of its region, as facets."""
        raise NotImplementedError

    def smooth(self, theta: Array, settings: Settings) -> jax.Array:
        """Approximate: each part's chance of lying in its region, by expectation propagation."""
        return _log_chances(self.hidden, self._facets, theta, dict(settings))

    def terms(self, theta: Floats, settings: Mapping[str, Floats]) -> Floats:
        """A polytope at a time, so that one compilation serves logs with any number of them."""
        facets, found = self._facets, np.full((len(theta), len(self._facets.owns)), -np.inf)
        for part, piece in zip(*np.nonzero(facets.owns), strict=True):
            chances = compiled(_log_chance_by_row, None)(
                self.hidden, part, *facets.of(piece), theta, dict(settings)
            )
            found[:, part] = np.logaddexp(found[:, part], chances)
        return found

    @cached_property
    def _facets(self) -> Facets:
        """Sizes rise in steps, so that few shapes are compiled."""
        parts = self.polytopes()
        pieces = [piece for part in parts for piece in part]
        walls = max(1, *(len(piece.offsets) for piece in pieces))
        shape = -(-len(pieces) // len(parts)) * len(parts), -(-walls // 16) * 16
        normals = padded([padded(piece.normals, shape[1:]) for piece in pieces], shape)
        offsets = padded(
            [padded(piece.offsets, shape[1:], -np.inf) for piece in pieces], shape, -np.inf
        )
        owner = padded(np.repeat(np.arange(len(parts)), list(map(len, parts))), shape[:1], -1)
        facets = Facets(
            normals, offsets, owner == np.arange(len(parts))[:, None], Sites(*np.zeros((2, *shape)))
        )
        theta = self.approximation.mean[: self.hidden.design.shape[1]]
        with jax.core.eval_context():
            for part, piece in zip(*np.nonzero(facets.owns), strict=True):
                sites = compiled(_log_chance, None)(
                    self.hidden, part, *facets.of(piece), theta, {}
                )[1]
                facets.sites.precision[piece], facets.sites.shift[piece] = sites
        return facets


def _log_chance(
    hidden: Hidden, part: Array, walls: Polytope, sites: Sites, theta: Array, settings: Settings
) -> tuple[jax.Array, Sites]:
    means, spread = (
        jnp.reshape(values, (-1, walls.normals.shape[1]))[part]
        for values in (hidden.design @ hidden.effective(theta, settings), hidden.spread(settings))
    )
    offsets = jnp.subtract(walls.offsets, jnp.dot(walls.normals, means))
    return log_chance(spread * walls.normals, offsets, sites)


def _log_chance_by_row(
    hidden: Hidden, part: Array, walls: Polytope, sites: Sites, theta: Array, settings: Settings
) -> jax.Array:
    return jax.vmap(partial(_log_chance, hidden, part, walls, sites))(theta, settings)[0]


@jax.jit
def _log_chances(hidden: Hidden, facets: Facets, theta: Array, settings: Settings) -> jax.Array:
    def chance(piece: tuple[Array, Polytope, Sites]) -> jax.Array:
        return _log_chance(hidden, *piece, theta, settings)[0]

    # In lockstep, every polytope would wait for the slowest to settle.
    chances = jax.lax.map(chance, (facets.owns.argmax(axis=0), *facets.of(slice(None))))
    return logsumexp(jnp.where(facets.owns, chances, -jnp.inf), axis=1)


def within_reach(prior: Gaussian, vectors: Array, noise_sd: Scalar) -> Gaussian:
    """Where to look for θ. Under a vastly wider prior, the solvers would lose the walls in rounding."""
    sizes = np.maximum(np.abs(vectors).max(axis=0), 1e-300)
    return prior.no_wider_than(REACH * max(float(noise_sd), 1.0) / sizes)
