"""A rule as a whole learner: with the play, the likelihood and the check that follow from it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from irlbench.core import (
    Assumptions,
    Demonstration,
    Effort,
    Gaussian,
    Likelihood,
    Mismatch,
    Offers,
    Play,
    StepLog,
)
from irlbench.core.arrays import Floats
from irlbench.core.likelihood import Loose
from irlbench.core.offers import INTERCEPT, with_intercept
from irlbench.core.unknowns import UNKNOWNS
from irlbench.learners.online.play import play_rounds
from irlbench.learners.online.rounds import make_rounds, rounds_of, with_spare
from irlbench.learners.online.rule import OnlineRule

CLICK_RATE = "Beta(1, 1)"
# The prior spread of x · θ for clicks, whose chance must stay between 0 and 1.
CLICK_REACH = 0.15


@dataclass(frozen=True)
class OnlineLearner(OnlineRule):
    """Its likelihood is the filter's."""

    infers_noise: ClassVar[bool] = True
    # Its intercept becomes a feature of θ. If not, it is a site of its own in the posterior.
    names_intercept: ClassVar[bool] = True

    @property
    def length(self) -> int:
        """The rounds that it plays."""
        return self.horizon

    def play(
        self, vectors: Floats, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        return self._play(vectors, None, theta, noise_sd, rng)

    def play_offers(
        self, offers: Offers, theta: Floats, noise_sd: float, rng: np.random.Generator
    ) -> Play:
        return self._play(np.zeros(offers.vectors.shape[1:]), offers, theta, noise_sd, rng)

    def _play(
        self,
        vectors: Floats,
        offers: Offers | None,
        theta: Floats,
        noise_sd: float,
        rng: np.random.Generator,
    ) -> Play:
        length = self.length if offers is None else len(offers.arms)
        n_arms = len(vectors) if offers is None else int(offers.arms.max()) + 1
        spare = _intercepts(offers) if self.intercept and not self.names_intercept else 0
        wide, rounds = with_spare(vectors, make_rounds(self, length, n_arms, offers), spare)
        play = play_rounds(self, wide, rounds, offers, n_arms, theta, noise_sd, rng)
        return play._replace(forward=np.asarray(play.forward)[: vectors.shape[1]])

    def replay(self, demonstration: Demonstration, theta: Floats, rng: np.random.Generator) -> Play:
        vectors, rounds = rounds_of(self, demonstration)
        offers, n_arms = demonstration.offers, len(demonstration.arms)
        return play_rounds(
            self, vectors, rounds, offers, n_arms, theta, demonstration.noise_sd, rng
        )

    def lasting_as(self, log: StepLog) -> Self:
        return replace(self, horizon=log.rounds)

    def spare_entries(self, demonstration: Demonstration) -> int:
        offers = demonstration.offers
        named = INTERCEPT in (*demonstration.features, *(offers.context if offers else ()))
        return _intercepts(offers) if self.intercept and not named else 0

    def fixes_scale(self, demonstration: Demonstration) -> bool:
        values = self.values() | {"noise_sd": demonstration.noise_sd}
        stated = [key for key, x in values.items() if x and key not in demonstration.unknown]
        return self.rewards == "binary" or any(UNKNOWNS[key].scales for key in stated)

    def facing(self, demonstration: Demonstration) -> Demonstration:
        """Its intercept, a prior in the features' units, the click rate, and the ε of its propensities."""
        from irlbench.learners.online.observations import exploration

        log, prior = demonstration.step_log, demonstration.prior
        arms, offers = demonstration.arms, log.offers
        if self.intercept and self.names_intercept:
            arms, offers = with_intercept(arms, offers)
            log = replace(log, offers=offers)
        found = replace(demonstration, arms=arms, log=log)
        settings: dict[str, object] = {}
        if offers is not None:
            prior = offers.default_prior(CLICK_REACH if self.rewards == "binary" else None)
        if self.rewards == "binary":
            settings["noise_sd"] = 0.5
            if found.has_plain_arms:
                prior = CLICK_RATE
            elif offers is not None and self.baseline is None:
                settings["baseline"] = CLICK_RATE
        if log.propensities is not None and not self.perturbs and self.softness is None:
            with suppress(Mismatch):
                chose = make_rounds(self, log.rounds, log.n_arms, offers).forced < 0
                if (explore := exploration(log, np.asarray(chose))) is not None and explore < 1:
                    settings["explore"] = explore
        return replace(found, prior=prior).with_settings(settings)

    def likelihood(
        self, demonstration: Demonstration, prior: Gaussian, effort: Effort
    ) -> Likelihood:
        from irlbench.learners.online.likelihood import filter_likelihood

        return filter_likelihood(self, demonstration)

    def loosened(self, demonstration: Demonstration, prior: Gaussian) -> Loose:
        from irlbench.learners.online.loose import loose_filter

        return loose_filter(self, demonstration)

    def preceded(
        self, demonstration: Demonstration, rounds: int, theta: Floats, rng: np.random.Generator
    ) -> Demonstration:
        """Their offers are drawn from the log's. Where its batches end is then unknown."""
        log = replace(demonstration.step_log, propensities=None)
        rows = np.append(rng.integers(log.rounds, size=rounds), np.arange(log.rounds))
        stand_in = replace(demonstration, log=log.take(rows[:rounds]))
        pulled = np.append(OnlineLearner.replay(self, stand_in, theta, rng).log.pulled, log.pulled)  # type: ignore[union-attr]
        longer = replace(demonstration, log=replace(log.take(rows), pulled=pulled))
        return longer.with_settings({"forced": max(rounds, self.forced or 0), "batch": 1})

    def check(
        self, demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
    ) -> tuple[str, ...]:
        from irlbench.learners.online.check import check_choices
        from irlbench.learners.online.likelihood import filter_likelihood
        from irlbench.models.batched import fit, site_priors

        # The priors of a user's model are not known here, so the default ones stand in.
        sampled = {key: UNKNOWNS[key].prior for key in assumed.sampled if key in UNKNOWNS}
        noise = {} if assumed.noise_prior is None else {"noise_sd": assumed.noise_prior}
        demonstration = demonstration.with_settings(sampled | noise)
        likelihood = filter_likelihood(demonstration.learner, demonstration)  # type: ignore[arg-type]
        found = fit(demonstration, likelihood, site_priors(demonstration, assumed.prior))
        return check_choices(demonstration, found, rng)


def _intercepts(offers: Offers | None) -> int:
    """With a model for each arm, each has its own."""
    return offers.arms.shape[1] if offers is not None and offers.context else 1
