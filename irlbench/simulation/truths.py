"""Where a trial's θ and noise level come from."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from irlbench.core.streams import stream
from irlbench.simulation.instances import Family, Instance


class Setting(NamedTuple):
    """What all the trials of a cell have in common."""

    family: Family
    learner: Any
    d: int
    n_arms: int
    noise_sd: float
    seed: int

    def instance(self, trial: int) -> Instance:
        return self.family.draw(self.d, self.n_arms, self.seed, trial)


@dataclass(frozen=True)
class FromInstance:
    """The instance's own θ, and the stated noise level."""

    def draw(self, setting: Setting, trial: int) -> tuple[Instance, float]:
        return setting.instance(trial), setting.noise_sd


@dataclass(frozen=True)
class FromPrior:
    """The instance's arms, with θ and perhaps the noise level drawn from priors."""

    prior: Any = None
    noise_prior: Any = None

    def draw(self, setting: Setting, trial: int) -> tuple[Instance, float]:
        from irlbench.inference import priors

        rng, instance = stream(setting.seed, "truth", trial), setting.instance(trial)
        theta = priors.sample_prior(priors.theta_prior(self.prior, instance.arms.d), rng)
        noise_sd = setting.noise_sd
        if self.noise_prior is not None:
            noise_sd = float(priors.sample_prior(priors.noise_prior(self.noise_prior), rng))
        return replace(instance, theta=theta), noise_sd
