"""The NumPyro model of a phased-elimination log."""

from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from irlbench.inference.evidence import Evidence
from irlbench.policies.phased_elimination import survives

ORACLE_TOLERANCE = 1e-8


def elimination_model(evidence: Evidence, prior: dist.Distribution, noise_sd: Any) -> None:
    """p(θ, z | log). The learner's rule is replayed on its unseen fits, and must give the log.

    `noise_sd` is a number, or a distribution if the noise level is unknown.
    """
    theta, z = learner_fits(evidence, prior, noise_sd)
    fits = (evidence.axes * z[:, None, :]).sum(axis=2)
    require("support", prior.support(theta))

    active = jnp.ones(evidence.arms.shape[1], dtype=bool)
    for phase, fit in enumerate(fits):
        active = survives(fit @ evidence.arms, active, evidence.epsilon[phase])
        contradicted = jnp.where(active, evidence.gone[phase], evidence.kept[phase])
        require(f"phase_{phase + 1}", ~contradicted.any())

    if evidence.oracle is not None:
        best_arm, best_mean = evidence.oracle
        means = theta @ evidence.arms
        tolerance = ORACLE_TOLERANCE * (1 + abs(best_mean))
        require("best_mean", abs(means[best_arm] - best_mean) <= tolerance)
        require("best_arm", means.max() <= best_mean + tolerance)


def learner_fits(evidence: Evidence, prior: dist.Distribution, noise_sd: Any) -> tuple[Any, Any]:
    """θ, and the learner's least-squares estimate of it along each phase's axes."""
    theta = numpyro.sample("theta", prior)
    if isinstance(noise_sd, dist.Distribution):
        noise_sd = numpyro.sample("noise_sd", noise_sd)
    # z is a phase's fit along its axes. On a spare axis it is a N(0, 1) that nothing depends on.
    spread = jnp.where(evidence.error > 0, noise_sd * evidence.error, 1.0)
    along_axes = (theta[:, None] * evidence.axes).sum(axis=1)
    z = numpyro.sample("z", dist.Normal(along_axes, spread).to_event(2))
    return theta, z


def require(name: str, holds: Any) -> None:
    """A hard constraint: the density is zero where it fails."""
    numpyro.factor(name, jnp.where(holds, 0.0, -jnp.inf))
