"""Where a trial's θ and noise level come from."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
from scipy.linalg import null_space

from irlbench.core import InputError, Learner
from irlbench.core.arrays import Floats, array_hash
from irlbench.core.checks import check_between, check_flag
from irlbench.core.likelihood import PriorSpec
from irlbench.core.settings import is_prior, setting
from irlbench.core.streams import stream
from irlbench.plugins import load_model
from irlbench.simulation.contexts import as_seen_by
from irlbench.simulation.instances import Family, Instance
from irlbench.simulation.learners import run_learner

PILOT_RUNS = 20


@dataclass(frozen=True)
class Setting:
    """What all the trials of a cell have in common."""

    family: Family
    learner: Learner
    d: int
    n_arms: int
    noise_sd: float
    seed: int

    def instance(self, trial: int) -> Instance:
        """The family's instance for this trial."""
        return as_seen_by(self.family.draw(self.d, self.n_arms, self.seed, trial), self.learner)


@dataclass(frozen=True)
class FromInstance:
    """The instance's own θ, and the stated noise level."""

    def draw(self, setting: Setting, trial: int) -> tuple[Instance, float]:
        return setting.instance(trial), setting.noise_sd


@dataclass(frozen=True)
class FromPrior:
    """The instance's arms, with θ and perhaps the noise level drawn from priors, or from a `model`."""

    prior: PriorSpec = setting("What θ is drawn from. It follows the estimator's.", None)
    noise_prior: PriorSpec = setting(
        "What the noise level is drawn from. It follows the estimator's.", None
    )
    model: str | None = setting(
        "A NumPyro model that θ is drawn from. It follows the estimator's.", None
    )

    def draw(self, setting: Setting, trial: int) -> tuple[Instance, float]:
        from irlbench.inference import priors

        rng, instance = stream(setting.seed, "truth", trial), setting.instance(trial)
        if self.model is not None:
            return _from_model(self.model, setting, instance, rng)
        spec = instance.prior if self.prior is None else self.prior
        theta = priors.sample_prior(priors.theta_prior(spec, instance.arms.d), rng)
        noise_sd = setting.noise_sd
        if self.noise_prior is not None:
            noise_sd = float(priors.sample_prior(priors.noise_prior(self.noise_prior), rng))
        return replace(instance, theta=theta), noise_sd


@dataclass(frozen=True)
class Pair:
    """The first trial's instance in every trial, with θ moved along the least explored direction.

    It moves by `separation` · σ/√λ. With `oracle`, it moves at right angles to the best arm, and
    no farther than that arm stays the best.
    """

    separation: float = setting(
        "How far θ moves from the first trial's, along the least explored direction, in units of σ/√λ.",
        1.0,
    )
    oracle: bool = setting("Move so that the oracle cannot tell the two apart.", False)

    def __post_init__(self) -> None:
        if self.separation != 0:
            check_between("truth.separation, unless it is 0,", self.separation, 0)
        check_flag("truth.oracle", self.oracle)

    def draw(self, setting: Setting, trial: int) -> tuple[Instance, float]:
        instance = setting.instance(0)
        if self.separation == 0:
            return instance, setting.noise_sd
        if instance.offers is not None or is_prior(setting.noise_sd):
            raise InputError("truth=pair needs fixed arms and a stated noise_sd")
        vectors, best = instance.arms.vectors, instance.oracle.best_arm
        basis = null_space(vectors[best][None]) if self.oracle else np.eye(instance.arms.d)
        values, axes = np.linalg.eigh(basis.T @ _mean_gram(setting) @ basis)
        if len(values) == 0 or values[0] <= 1e-12 * values[-1]:
            raise InputError(
                "truth=pair needs a direction to move in, and pulls that span them all"
            )
        shift = basis @ axes[:, 0] * self.separation * setting.noise_sd / np.sqrt(values[0])
        if self.oracle:
            gaps = instance.means[best] - instance.means
            closing = (vectors - vectors[best]) @ shift / np.where(gaps > 0, gaps, np.inf)
            sign = 1 if closing.max() <= -closing.min() else -1
            shift = sign * shift / max(1.0, 1.01 * (sign * closing).max())
        return replace(instance, theta=instance.theta + shift), setting.noise_sd


def _from_model(
    path: str, setting: Setting, instance: Instance, rng: np.random.Generator
) -> tuple[Instance, float]:
    """The model needs a demonstration before there is one, so it is shown a run on the instance's own θ."""
    from irlbench.core.computing import computing
    from irlbench.inference.outline import outline

    stand_in = run_learner(instance, setting.learner, setting.noise_sd, rng).demonstration
    with computing():
        found = outline(partial(load_model(path), stand_in), rng, 1)
    logs = list(found.logs.values())
    if found.others or not found.proper or len(logs) != 1:
        fault = (
            f"the site {found.others[0]!r} is no part of a prior" if found.others else "it has not"
        )
        raise InputError(f"truth=prior needs a model with proper priors and one log, but {fault}")
    (log,) = logs
    settings = {
        **log.observation.stated,
        **{key: float(log.prior[key][0]) for key in log.observation.sampled},
    }
    noise_sd = settings.pop("noise_sd", setting.noise_sd)
    if settings:
        raise InputError(
            f"truth=prior takes θ and noise_sd from a model, but not {', '.join(settings)}"
        )
    return replace(instance, theta=log.prior["theta"][0]), float(noise_sd)


def _mean_gram(setting: Setting) -> Floats:
    instance = setting.instance(0)
    return _pilots_gram(setting, array_hash([instance.arms.vectors, instance.theta]))


@lru_cache(maxsize=8)
def _pilots_gram(setting: Setting, content: str) -> Floats:
    """A setting names its instance's file, and `content` stands for what that holds."""
    instance, rng = setting.instance(0), stream(setting.seed, "pilots")
    runs = (
        run_learner(instance, setting.learner, setting.noise_sd, rng) for _ in range(PILOT_RUNS)
    )
    counts = np.mean([run.demonstration.log.counts for run in runs], axis=0)
    return (instance.arms.vectors.T * counts) @ instance.arms.vectors
