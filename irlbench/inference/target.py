"""A NumPyro model as the kernel's target: its whole density, with each log's hidden values beside it.

A position holds the model's latent sites, on the real line, and then the hidden values of each log.
"""

import hashlib
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
from numpyro.infer.util import compute_log_probs, constrain_fn, potential_energy

from irlbench.core import Likelihood
from irlbench.core.arrays import Array, Scalar
from irlbench.inference.observe import OBSERVATION, Observation, observing
from irlbench.inference.outline import Model
from irlbench.inference.recentring import Recentring, location_and_scale
from irlbench.likelihoods.hidden import Hidden, WalledLikelihood, residuals
from irlbench.samplers.polytope import Polytope
from irlbench.samplers.targets import Draws

# By this much, rounding may carry θ past a bound.
ROUNDING = 1e-8


@dataclass(frozen=True)
class Program:
    """The part of a target that is compiled in. Programs with equal keys share a compilation.

    `logs` names the logs in the order of their statements, and `smooth` has those without walls.
    """

    key: Hashable
    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    logs: tuple[str, ...]
    model: Model = field(compare=False)
    smooth: Mapping[str, Likelihood] = field(compare=False)

    @property
    def size(self) -> int:
        """The number of entries in the latent sites."""
        return sum(math.prod(shape) for _, shape in self.shapes)

    def sites(self, position: jax.Array) -> dict[str, jax.Array]:
        """The latent sites at a position, on the real line."""
        sites, start = {}, 0
        for name, shape in self.shapes:
            sites[name] = position[start : start + math.prod(shape)].reshape(shape)
            start += math.prod(shape)
        return sites

    def trace(self, latent: jax.Array) -> tuple[dict[str, jax.Array], dict[str, Any]]:
        """Each site's log density, entry by entry, and the model's trace. The logs count for nothing."""
        with observing(lambda _: 0.0):
            values = constrain_fn(self.model, (), {}, self.sites(latent))
            return compute_log_probs(self.model, (), {}, values, sum_log_prob=False)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ModelTarget:
    """`bounds` are more hard constraints, on the first entries of the position."""

    program: Program = field(metadata={"static": True})
    hidden: dict[str, Hidden]
    bounds: Polytope | None = None
    recentring: Recentring | None = None

    def columns(self) -> dict[str, slice]:
        """Where each log's hidden values lie in a position."""
        columns, start = {}, self.program.size
        for name in self.program.logs:
            if name in self.hidden:
                columns[name] = slice(start, start + len(self.hidden[name].design))
                start = columns[name].stop
        return columns

    def log_density(
        self, position: jax.Array, walled: Callable[[str, Observation], Scalar]
    ) -> jax.Array:
        """The model's, with `walled` giving the term of each log that has hidden values."""
        program, names = self.program, iter(self.program.logs)

        def term(observation: Observation) -> Scalar:
            name = next(names)
            if name in program.smooth:
                return program.smooth[name].smooth(observation.theta, observation.sampled)
            return walled(name, observation)

        latent, log_jacobian = self._latent(position)
        with observing(term):
            return log_jacobian - potential_energy(program.model, (), {}, program.sites(latent))

    def smooth(self, position: jax.Array) -> jax.Array:
        """The log density of the model's sites and the hidden values, without the walls."""

        def hidden_density(name: str, observation: Observation) -> jax.Array:
            noise = self._noise(name, observation, position)
            spread = self.hidden[name].spread(observation.sampled)
            tilt = self.hidden[name].tilt(position[self.columns()[name]])
            return -(noise**2 / 2 + jnp.log(spread * math.sqrt(2 * math.pi))).sum() + tilt

        return self.log_density(position, hidden_density)

    def allows(self, position: jax.Array) -> jax.Array:
        """Whether each learner's rule, replayed on the hidden values, gives its log."""
        holds = [self.hidden[name].allows(position[own]) for name, own in self.columns().items()]
        if self.bounds is not None:
            normals, offsets = self.bounds
            holds.append(jnp.all(normals @ position[: normals.shape[1]] >= offsets - ROUNDING))
        return jnp.all(jnp.array(holds, dtype=bool))

    def trace(self, position: jax.Array) -> tuple[dict[str, jax.Array], dict[str, Any]]:
        """As the program's, at the sampler's position."""
        return self.program.trace(self._latent(position)[0])

    def thetas(self, sites: Mapping[str, Any]) -> dict[str, Array]:
        """The θ of each log in a trace, in the unit of its walls."""
        thetas = {}
        for name in self.program.logs:
            log = sites[name]["infer"][OBSERVATION]
            hidden = self.hidden.get(name)
            thetas[name] = log.theta if hidden is None else hidden.effective(log.theta, log.sampled)
        return thetas

    def describe(self, latent: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        """What a `Recentring` needs to know."""
        sites = self.program.trace(latent)[1]
        priors = [
            location_and_scale(sites[name]["fn"], shape) for name, shape in self.program.shapes
        ]
        location, scale = (jnp.concatenate(parts) for parts in zip(*priors, strict=True))
        return jnp.concatenate(list(self.thetas(sites).values())), (location, scale)

    def record(self, position: jax.Array) -> Draws:
        """Every site's value or log density, and what each log was given and how much noise it needed."""
        densities, sites = self.trace(position)
        latent = dict(self.program.shapes)
        logs = {name: sites[name]["infer"][OBSERVATION] for name in self.program.logs}
        return {
            "latent": {name: sites[name]["value"] for name in latent},
            "deterministic": {
                name: x["value"] for name, x in sites.items() if x["type"] == "deterministic"
            },
            "log_priors": {name: densities[name] for name in latent},
            "log_likelihoods": {
                name: x for name, x in densities.items() if name not in (*latent, *logs)
            },
            "logs": {name: {"theta": log.theta, **log.sampled} for name, log in logs.items()},
            "chi_squared": {
                name: (self._noise(name, logs[name], position) ** 2).sum(where=hidden.real)
                for name, hidden in self.hidden.items()
            },
        }

    def _latent(self, position: jax.Array) -> tuple[jax.Array, Scalar]:
        own = jnp.asarray(position[: self.program.size])
        return (own, 0.0) if self.recentring is None else self.recentring.apply(own, self.describe)

    def _noise(self, name: str, observation: Observation, position: jax.Array) -> jax.Array:
        values = position[self.columns()[name]]
        return residuals(self.hidden[name], values, observation.theta, observation.sampled)


def make_target(
    model: Model,
    shapes: Mapping[str, tuple[int, ...]],
    likelihoods: Mapping[str, Likelihood],
    key: Hashable | None = None,
) -> ModelTarget:
    """Without a `key` that stands for the model, its code and its data are hashed."""
    hidden = {name: x.hidden for name, x in likelihoods.items() if isinstance(x, WalledLikelihood)}
    smooth = {name: x for name, x in likelihoods.items() if name not in hidden}
    target = ModelTarget(
        Program(key, tuple(shapes.items()), tuple(likelihoods), model, smooth), hidden
    )
    if key is not None:
        return target

    def everything(position: jax.Array, hidden: dict[str, Hidden]) -> object:
        traced = replace(target, hidden=hidden)
        described = traced.describe(position[: target.program.size]) if likelihoods else None
        return jax.value_and_grad(traced.smooth)(position), traced.record(position), described

    size = target.program.size + sum(len(each.design) for each in hidden.values())
    leaves, tree = jax.tree.flatten((jnp.zeros(size), hidden))
    flat = jax.jit(lambda *leaves: jax.tree.leaves(everything(*jax.tree.unflatten(tree, leaves))))
    try:
        # An export must run by itself, so unlike lowered text it holds every constant.
        key = hashlib.sha256(jax.export.export(flat)(*leaves).mlir_module_serialized).hexdigest()
    except (NotImplementedError, ValueError):  # it calls back to Python, which no hash can follow
        key = object()
    # The names of the recorded sites are compiled in too.
    names = jax.tree.structure(jax.eval_shape(target.record, jnp.zeros(size)))
    return replace(target, program=replace(target.program, key=(key, names)))
