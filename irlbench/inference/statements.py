"""What was stated of a fitted log, and the log with each of those statements in doubt."""

from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from irlbench.core import Assumptions, Demonstration
from irlbench.core.arrays import Floats
from irlbench.core.demonstration import settings_of
from irlbench.core.estimate import LogDraws
from irlbench.core.settings import NOISE, UNKNOWN
from irlbench.inference.priors import Spread, gaussian_summary, prior_of
from irlbench.inference.setting_priors import ScorePrior
from irlbench.inference.unknown_scale import UnknownScale
from irlbench.learners.auto import FAMILIES
from irlbench.learners.stepwise.learner import RidgeLearner
from irlbench.learners.stepwise.maximiser import Maximiser

# The spread of a doubted setting around its stated value, on the real line.
DOUBT = 1.2
# Where a learner is said never to explore, a wider model expects about this much exploration.
SLIGHT = 0.02
# These describe the circumstances of a log, and hold for its learner's neighbours too.
KEPT = (
    *("rounds_before", "warm_start", "sample_rate", "drift"),
    *("batch", "forced", "intercept", "rewards", "baseline"),
)
BATCH_FACTORS = (0.2, 0.5, 2, 5)


class Stated(NamedTuple):
    """A log under its posterior's medians, the priors of what was `sampled`, and θ's draws and prior.

    If the prior's scale was inferred, `prior` has the fitted scale, and is not in doubt.
    """

    demonstration: Demonstration
    sampled: dict[str, ScorePrior]
    draws: Floats
    prior: Spread
    has_prior: bool
    # The user named the learner, and did not leave it to `auto`.
    has_learner: bool

    @classmethod
    def of(cls, log: LogDraws, assumed: Assumptions, given: Demonstration | None) -> "Stated":
        """Without draws of the prior, a rough one around the posterior stands in."""
        draws = {key: x.reshape(-1, *x.shape[2:]) for key, x in log.posterior.items()}
        d, declared = log.demonstration.arms.d, settings_of(log.demonstration.learner)
        theta = draws.pop("theta")[:, :d]
        medians = {key: float(np.median(x)) for key, x in draws.items()}
        if log.prior.keys() >= log.posterior.keys():
            ends = {key: (declared[key].low, declared[key].high) for key in draws}
            sampled = {key: ScorePrior.like(log.prior[key], *ends[key]) for key in draws}
            prior = Spread.of(log.prior["theta"][..., :d].reshape(-1, d))
        else:
            sampled = {
                key: ScorePrior.around(x, DOUBT, declared[key]) for key, x in medians.items()
            }
            prior = Spread(0 * theta[0], np.sqrt((theta**2).mean(axis=0)))
        has_prior = given is None or assumed.prior is not None or assumed.model is not None
        if not has_prior and isinstance(own := prior_of(log.demonstration, assumed), UnknownScale):
            spread = gaussian_summary(own).spreads
            scale = np.median(np.sqrt(((theta / spread) ** 2).mean(axis=1)))
            prior = Spread(0 * spread, scale * spread)
        held = replace(
            log.demonstration.with_settings(medians), unstated=log.demonstration.unstated
        )
        return cls(held, sampled, theta, prior, has_prior, not (given and given.learner.is_a_list))

    def stretch(self, theta: Floats) -> float:
        """Count the prior's spreads between its centre and these draws, on average."""
        return float(np.sqrt(np.mean(((theta - self.prior.centre) / self.prior.spread) ** 2)))

    @property
    def anchor(self) -> tuple[str, float] | None:
        """The stated setting that is not doubted, because to multiply it is to divide θ and the noise."""
        learner = self.demonstration.learner
        if not isinstance(learner, Maximiser) or learner.has_clicks:
            return None
        values = learner.values_in_use()
        if (values.get("baseline") and self.states("baseline")) or learner.make_memory().adapts:
            return None
        scaling = (key for key, x in values.items() if x and learner.declared_settings[key].scales)
        return next(((key, values[key]) for key in scaling if self.states(key)), None)

    def states(self, key: str) -> bool:
        """Whether the user gave this setting its value."""
        return self.demonstration.states(key) and key not in self.sampled


def with_doubted_radius(stated: Stated, seen: Demonstration) -> list[Demonstration]:
    """Free each stated setting of a search's radius. The values stay, so that all keep the same decisions."""
    declared, keys = settings_of(seen.learner), filter(stated.states, ("noise_sd", "norm_bound"))
    free = {key: ScorePrior.around(seen.value_of(key), DOUBT, declared[key]) for key in keys}
    return [replace(seen, unknown={**seen.unknown, key: prior}) for key, prior in free.items()]


def with_doubted_settings(stated: Stated, seen: Demonstration) -> list[Demonstration]:
    """Free each stated setting, and then all at once."""
    learner: Any = seen.learner
    declared, anchor = settings_of(learner), stated.anchor
    values = learner.values_in_use() | {"explore": float(learner.make_policy().explore) or SLIGHT}
    # Alone, the noise level would only rescale θ, and no log could reject it.
    has_unit = anchor or learner.make_memory().adapts or isinstance(learner, RidgeLearner)
    if has_unit and not learner.has_clicks:
        values["noise_sd"] = seen.noise_sd
    if learner.make_policy().floors:
        del values["explore"]
    # To name a rule that never explores is to state that.
    of_rule = "explore" if stated.has_learner and "explore" not in stated.sampled else None
    free = {
        key: ScorePrior.around(x, DOUBT, declared[key])
        for key, x in values.items()
        if declared[key].prior and declared[key].low == 0 and 0 < x < declared[key].high
        if (stated.states(key) or key == of_rule) and (key, x) != anchor
    }
    choices = [{key: prior} for key, prior in free.items()] + [free] * (len(free) > 1)
    return [seen.with_settings(each) for each in choices]


def neighbours(seen: Demonstration) -> list[Demonstration]:
    """List the learners that could be mistaken for the stated one."""
    learner: Any = seen.learner
    kept = {key: getattr(learner, key) for key in KEPT} | {"ties": "random"}
    shared = {key: x for key, x in seen.unknown.items() if key in ("noise_sd", "baseline")}
    found = []
    for kind, settings in FAMILIES:
        if not isinstance(learner, kind):
            declared, free = kind().declared_settings, {}
            for key in {"explore": UNKNOWN, **settings}:
                # The typical settings suit rewards of unit size.
                unit = seen.noise_sd / NOISE.typical if declared[key].scales else 1.0
                free[key] = ScorePrior.around(declared[key].typical * unit, DOUBT, declared[key])
            found.append(replace(seen, learner=kind(**kept, **free), unknown=shared))
    return found


def rearranged(stated: Stated, seen: Demonstration) -> list[Demonstration]:
    """List the stated learner with other batches, and with or without a shared draw."""
    learner: Any = seen.learner
    changes: list[dict[str, object]] = []
    if learner.batch > 1 and stated.states("batch"):
        changes += [{"batch": max(round(learner.batch * x), 1)} for x in BATCH_FACTORS]
    per_arm = seen.offers is not None and bool(seen.offers.context)
    has_draw = "shared_draw" in {field.name for field in fields(learner)}
    if has_draw and stated.states("shared_draw") and per_arm and not learner.spare_entries(seen):
        changes.append({"shared_draw": not learner.shared_draw})
    return [seen.with_settings(change) for change in changes]
