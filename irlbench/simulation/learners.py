"""Run any learner on an instance."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from irlbench.core import Arms, Demonstration, Gaussian, Learner, Play
from irlbench.core.checks import check_choice
from irlbench.core.demonstration import Session, settings_of, unknown_settings
from irlbench.core.noise import BINARY, EVEN_CHANCE, NOISES
from irlbench.core.settings import NOISE
from irlbench.core.threads import one_thread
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
    if getattr(player, "drift", 0):
        player = player.drifting_by(_prior(instance)[1].spreads)
    with one_thread():
        sessions = list(_sessions(instance, player, level, rng))
        arms, log, play = sessions[0]
        outcome = player.outcome(arms, instance.means, play)
    seen = Demonstration(arms, log, learner, noise_sd, prior=instance.prior)  # type: ignore[arg-type]
    if len(sessions) > 1:
        seen = replace(seen, sessions=tuple(Session(x[0], x[1]) for x in sessions))
    outcome |= {f"{key}_true": value for key, value in drawn.items()}
    rest = play.forward, play.reward_totals, outcome, play.rewards, drawn
    return Run(seen.seen_as(view), instance, *rest, None if log is play.log else play.log)


def _sessions(
    instance: Instance, player: Any, noise_sd: float, rng: np.random.Generator
) -> Iterator[tuple[Arms, Any, Play]]:
    """Give each session's arms, the log that is kept of it, and all its play."""
    count, arms = player.sessions if player.maximises else 1, instance.arms
    thetas = [instance.theta]
    if count > 1:
        from irlbench.inference.priors import sample_prior

        thetas += list(sample_prior(_prior(instance)[0], rng, count - 1))
    length = player.schedule.rounds_played if player.takes_offers else 1
    every = None if instance.offers is None else instance.offers(count * length)
    for number, theta in enumerate(thetas):
        if every is None:
            play = player.play(arms.vectors, theta, noise_sd, rng)
            yield arms, play.log, play
            continue
        offers = every.take(slice(number * length, (number + 1) * length)) if count > 1 else every
        play = player.play_offers(offers, theta, noise_sd, rng)
        log = play.log
        if not player.is_whole:
            log = log.take(np.isin(log.round_numbers - 1, player.schedule.logged_rounds(rng)))
        yield offers.mean_arms(arms.ids, arms.features), log, play


def _prior(instance: Instance) -> tuple[Any, Gaussian]:
    from irlbench.inference.priors import gaussian_summary, theta_prior

    prior = theta_prior(instance.prior, instance.arms.d)
    return prior, gaussian_summary(prior)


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
