"""Run any learner on an instance."""

from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from irlbench.core import Demonstration, Learner, StepLog
from irlbench.core.checks import check_choice
from irlbench.core.demonstration import settings_of, unknown_settings
from irlbench.core.noise import BINARY, EVEN_CHANCE, NOISES
from irlbench.core.settings import NOISE
from irlbench.simulation.contexts import as_seen_by
from irlbench.simulation.instances import Instance
from irlbench.simulation.run import Run

# Unknown settings are drawn in this order, on which stored trials rest, and any others after them.
DRAW_ORDER = (
    *("noise_sd", "regularization", "explore", "discount", "baseline"),
    *("learning_rate", "alpha", "scale", "temperature", "width_floor"),
)


def run_learner(
    instance: Instance,
    learner: Learner,
    noise_sd: float | str,
    rng: np.random.Generator,
    view: str = "decisions",
    noise: str = "gaussian",
) -> Run:
    """One run, with rewards from the instance's θ. Each unknown setting is drawn from its prior."""
    NOISE.check("noise_sd", noise_sd)
    check_choice("noise", noise, NOISES)
    if getattr(learner, "rewards", None) == BINARY and not learner.maximises:
        noise_sd = EVEN_CHANCE
    instance = as_seen_by(instance, learner)
    learner.check_arms(instance.arms)
    drawn = _drawn_settings(learner, noise_sd, rng)
    own = {key: value for key, value in drawn.items() if key != "noise_sd"}
    player: Any = learner
    player = (replace(player, **own) if own else player).facing(noise)
    level = float(drawn.get("noise_sd", noise_sd))
    arms = instance.arms
    # One thread is faster on matrices this small, and gives the same bits on any number of cores.
    with threadpool_limits(1):
        if instance.offers is None:
            play = player.play(arms.vectors, instance.theta, level, rng)
        else:
            offers = instance.offers(player.schedule.rounds_played if player.takes_offers else 1)
            play = player.play_offers(offers, instance.theta, level, rng)
            arms = offers.mean_arms(arms.ids, arms.features)
        outcome = player.outcome(arms, instance.means, play)
    log = play.log
    if isinstance(log, StepLog) and log.offers is not None and log.rounds > player.horizon:
        log = log.take(player.schedule.logged_rounds(rng))
    seen = Demonstration(arms, log, learner, noise_sd, prior=instance.prior)  # type: ignore[arg-type]
    outcome |= {f"{key}_true": value for key, value in drawn.items()}
    rest = play.forward, play.reward_totals, outcome, play.rewards, drawn
    return Run(seen.seen_as(view), instance, *rest, None if log is play.log else play.log)


def _drawn_settings(
    learner: Learner, noise_sd: object, rng: np.random.Generator
) -> dict[str, float]:
    unknown = unknown_settings(learner, noise_sd)
    if not unknown:
        return {}
    from irlbench.inference.priors import sample_prior, setting_prior

    keys, declared = dict.fromkeys([*DRAW_ORDER, *unknown]), settings_of(learner)
    priors = {x: setting_prior(x, unknown[x], declared[x]) for x in keys if x in unknown}
    return {key: float(sample_prior(prior, rng)) for key, prior in priors.items()}
