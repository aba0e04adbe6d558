"""Coordinates in which a hierarchical model's funnel is shallow, whether it is written centred or not.

Take a latent entry z with a location and a scale, of which one entry of a log's θ is a linear function.
Given the other sites, its prior and the log make z roughly Gaussian. The sampler moves z's distance
from that Gaussian's mean, in its standard deviations. This is partial non-centring (Papaspiliopoulos,
Roberts and Sköld 2007). It is a change of variables, so a poor guess costs speed alone.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, ExpandedDistribution, Independent, constraints

from irlbench.core.arrays import Array, Floats, Ints

# From the latent entries: all the logs' θ, and each entry's prior location and scale, or a scale of 0.
Describe = Callable[[jax.Array], tuple[jax.Array, tuple[jax.Array, jax.Array]]]


class Recentring(NamedTuple):
    """Latent entry `columns[i]` carries entry `rows[i]` of θ, which is held near `centre[i]`."""

    columns: Ints
    rows: Ints
    centre: Floats
    precision: Floats

    def apply(self, position: jax.Array, describe: Describe) -> tuple[jax.Array, jax.Array]:
        """The latent entries at the sampler's position, and the log determinant of that map."""
        rest, along = (
            position.at[self.columns].set(0.0),
            jnp.zeros_like(position).at[self.columns].set(1.0),
        )
        start, slope, (location, scale) = jax.jvp(describe, (rest,), (along,), has_aux=True)
        start, slope = start[self.rows], slope[self.rows]
        location, scale = location[self.columns], scale[self.columns]
        kept = 1 / (1 + self.precision * (slope * scale) ** 2)
        mean = location + kept * scale**2 * slope * self.precision * (
            self.centre - start - slope * location
        )
        spread = scale * jnp.sqrt(kept)
        return position.at[self.columns].set(mean + spread * position[self.columns]), jnp.log(
            spread
        ).sum()


def find_recentring(
    derivatives: Describe, draw: Floats, centre: Floats, precision: Floats
) -> Recentring | None:
    """By trying the model at a `draw` of its prior. None if no entry carries one of θ.

    `derivatives` describes the model with the Jacobian of θ in the place of θ.
    """
    slopes, (_, scale) = jax.device_get(derivatives(jnp.asarray(draw)))
    acts = slopes != 0
    carriers = {}
    for column in np.flatnonzero((acts.sum(axis=0) == 1) & (scale > 0)):
        carriers[int(acts[:, column].argmax())] = column
    rows, columns = (
        np.array(list(carriers), dtype=int),
        np.array(list(carriers.values()), dtype=int),
    )
    # A carrier's slope must not depend on the carriers, and its scale must outlast their removal.
    moved = jnp.asarray(np.where(np.isin(np.arange(len(draw)), columns), 0.0, draw))
    again, (_, scale) = jax.device_get(derivatives(moved))
    linear = np.isclose(again[rows, columns], slopes[rows, columns], atol=0) & (scale[columns] > 0)
    rows, columns = rows[linear], columns[linear]
    return Recentring(columns, rows, centre[rows], precision[rows]) if linear.any() else None


def location_and_scale(prior: Distribution, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Entry by entry, for a site of this unconstrained shape. The scale is 0 if it has none."""
    if isinstance(prior, Independent | ExpandedDistribution):
        return location_and_scale(prior.base_dist, shape)
    if prior.support is constraints.real and hasattr(prior, "loc") and hasattr(prior, "scale"):
        return jnp.broadcast_to(prior.loc, shape).ravel(), jnp.broadcast_to(
            prior.scale, shape
        ).ravel()
    return jnp.zeros(shape).ravel(), jnp.zeros(shape).ravel()
