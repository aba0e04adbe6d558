"""Reflective Hamiltonian Monte Carlo on θ and the unseen noise, inside the checkpoints' cells."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax, random
from numpyro.infer.util import log_density

from irlbench.inference.steps.cells import Billiard
from irlbench.inference.steps.model import StepEvidence, step_model

BLOCK = 25
MAX_LEAPFROG_STEPS = 256
MAX_BOUNCES = 50_000
SHORTEST_PATH, LONGEST_PATH = 1.0, 2.4
# The time by which a flight looks past a wall, to see whether another cell lies there.
GLANCE = 1e-7


class Metric(NamedTuple):
    """Coordinates w, near standard normal under the posterior: (θ, noise) = mean + factor · w.

    The noise's columns of the factor are orthogonal, so its density is a product over w.
    """

    mean: Any
    factor: Any
    curvature: Any  # of the noise's negative log density along each w
    slope: Any
    base: Any  # (C, d): the estimates at w = 0
    spread: Any  # (C, d, n): their derivatives
    coupling: Any  # (C, d, d, C): the covariance of each estimate with all the others


class Flight(NamedTuple):
    w: Any
    momentum: Any
    estimates: Any  # (d, C)
    velocities: Any
    cell: Any  # (C,)
    normals: Any  # (d, m, C), of the present cells
    offsets: Any  # (m, C)
    bounces: Any


@partial(jax.jit, static_argnums=(0, 1))
def run_block(
    learner: Any, prior: Any, key: Any, start: Any, evidence: StepEvidence, tuning: Any
) -> tuple[Any, dict[str, Any]]:
    """Continue one chain from (w, cell). The model has the last word on every trajectory's end."""
    metric, billiard, step_size = tuning
    d = metric.base.shape[1]

    def sites(w: Any) -> dict[str, Any]:
        values = metric.mean + metric.factor @ w
        return {"theta": values[:d], "noise": values[d:]}

    def smooth(w: Any) -> Any:
        theta = metric.mean[:d] + (metric.factor[:d] * w).sum(axis=1)
        return prior.log_prob(theta) - ((metric.slope + metric.curvature * w / 2) * w).sum()

    def density(w: Any) -> Any:
        return log_density(step_model, (evidence, learner, prior), {}, sites(w))[0]

    def draw(state: Any, key: Any) -> Any:
        w, cell, _ = state
        momentum_key, uniform_key = random.split(key)
        momentum = random.normal(momentum_key, w.shape)
        jitter, length, coin = random.uniform(uniform_key, (3,))
        step = step_size * 2 ** (0.5 - jitter)
        duration = SHORTEST_PATH + (LONGEST_PATH - SHORTEST_PATH) * length
        count = jnp.clip(jnp.round(duration / step), 1, MAX_LEAPFROG_STEPS).astype(int)
        end = _trajectory(jax.grad(smooth), metric, billiard, w, momentum, cell, step, count)
        gain = smooth(end.w) - smooth(w) + (momentum**2 - end.momentum**2).sum() / 2
        valid = (end.bounces < MAX_BOUNCES) & ~jnp.isnan(gain)
        chance, end_lp = jnp.where(valid, jnp.exp(jnp.minimum(gain, 0)), 0.0), density(end.w)
        taken = (coin < chance) & (end_lp > -jnp.inf)
        state = jax.tree.map(partial(jnp.where, taken), (end.w, end.cell, end_lp), state)
        theta = metric.mean[:d] + metric.factor[:d] @ state[0]
        statistics = {
            "acceptance_rate": chance,
            "bounces": end.bounces,
            "missed_wall": ~(end_lp > -jnp.inf),
        }
        # The squared size of the noise follows from its density.
        strain = metric.mean[d:] @ metric.mean[d:] + 2 * (prior.log_prob(theta) - smooth(state[0]))
        return state, {"theta": theta, "strain": strain, "lp": state[2], **statistics}

    (w, cell, _), draws = lax.scan(draw, (*start, density(start[0])), random.split(key, BLOCK))
    return (w, cell), draws


def _trajectory(
    gradient: Any,
    metric: Metric,
    billiard: Billiard,
    w: Any,
    momentum: Any,
    cell: Any,
    step: Any,
    count: Any,
) -> Flight:
    def leapfrog(index: Any, flight: Flight) -> Flight:
        momentum = flight.momentum + jnp.where(index == 0, step / 2, step) * gradient(flight.w)
        flight = flight._replace(momentum=momentum, velocities=(metric.spread @ momentum).T)
        return _fly(metric, billiard, flight, step)

    points, estimates = jnp.arange(len(cell)), (metric.base + metric.spread @ w).T
    normals, offsets = billiard.normals[points, cell], billiard.offsets[points, cell]
    walls = normals.transpose(1, 2, 0), offsets.T
    start = Flight(w, momentum, estimates, estimates, cell, *walls, jnp.zeros((), int))
    end = lax.fori_loop(0, count, leapfrog, start)
    return end._replace(momentum=end.momentum + step / 2 * gradient(end.w))


def _fly(metric: Metric, billiard: Billiard, flight: Flight, duration: Any) -> Flight:
    """Go straight; at a wall, pass into the cell behind it if there is one, or else reflect."""
    d = len(flight.estimates)

    def across(normals: Any, vectors: Any) -> Any:
        return sum(normals[axis] * vectors[axis] for axis in range(d))

    def next_event(state: tuple[Flight, Any]) -> tuple[Flight, Any]:
        now, time_left = state
        rates = across(now.normals, now.velocities)
        room = across(now.normals, now.estimates) - now.offsets
        times = jnp.where(rates < -1e-13, room / -rates, jnp.inf)
        soonest = times.min(axis=0)
        point = soonest.argmin()
        time = jnp.clip(soonest[point], 0, time_left)
        hit = time < time_left
        estimates = now.estimates + time * now.velocities
        normal, velocity = now.normals[:, times[:, point].argmin(), point], now.velocities[:, point]

        now, reflects = now._replace(w=now.w + time * now.momentum, estimates=estimates), hit
        if billiard.offsets.shape[1] > 1:
            beyond = estimates[:, point] + GLANCE * velocity
            behind = (billiard.normals[point] * beyond[:, None]).sum(axis=1) - billiard.offsets[
                point
            ]
            open_cells = (behind >= 0).all(axis=1) & (jnp.arange(len(behind)) != now.cell[point])
            reflects = hit & ~open_cells.any()
            cell = jnp.where(hit & ~reflects, open_cells.argmax(), now.cell[point])
            now = now._replace(
                cell=now.cell.at[point].set(cell),
                normals=now.normals.at[:, :, point].set(billiard.normals[point, cell]),
                offsets=now.offsets.at[:, point].set(billiard.offsets[point, cell]),
            )
        response = across(metric.coupling[point], normal)
        impulse = jnp.where(
            reflects, -2 * (normal * velocity).sum() / (normal * response[:, point]).sum(), 0
        )
        moved = now._replace(
            momentum=now.momentum + impulse * across(metric.spread[point], normal),
            velocities=now.velocities + impulse * response,
            bounces=now.bounces + hit,
        )
        return moved, time_left - time

    def flying(state: tuple[Flight, Any]) -> Any:
        return (state[1] > 0) & (state[0].bounces < MAX_BOUNCES)

    return lax.while_loop(flying, next_event, (flight, duration))[0]
