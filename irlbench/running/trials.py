"""The demonstration of one trial, simulated or read."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from irlbench.core import Assumptions, Demonstration, Effort, InputError, Mismatch, Oracle, PhaseLog
from irlbench.core.arrays import array_hash
from irlbench.core.checks import check_between, check_choice, check_integer
from irlbench.core.demonstration import NEEDS_FIXED_ARMS, VIEWS, settings_of, unknown_settings
from irlbench.core.noise import NOISES
from irlbench.core.settings import NOISE
from irlbench.core.streams import stream
from irlbench.estimators.bayes import Bayes
from irlbench.evaluation.model_check import Checked
from irlbench.io.demonstrations import read_demonstrations
from irlbench.io.log_tables import SizeCheck
from irlbench.io.truths import read_truth
from irlbench.likelihoods.chain.limits import most_rounds
from irlbench.running.jobs import Cell, Data, Job, Simulation, identity
from irlbench.simulation.instances import Instance, check_size
from irlbench.simulation.learners import run_learner
from irlbench.simulation.misstatements import Misstated
from irlbench.simulation.run import Run
from irlbench.simulation.truths import Setting

MAX_TRIALS = 1_000_000


@dataclass(frozen=True, eq=False)
class Trial:
    """Only `demonstration` reaches every estimator. `run` is None for a user's log.

    `truth` is the instance that the estimates are scored against, if one is known.
    """

    demonstration: Demonstration
    oracle: Oracle | None
    run: Run | None
    truth: Instance | None

    @cached_property
    def log_hash(self) -> str:
        """It tells whether a later release makes, or reads, the same pulls and decisions."""
        log = self.demonstration.log
        arrays = (
            (log.pulls, log.eliminated) if isinstance(log, PhaseLog) else (log.pulled, log.pairs)
        )
        return array_hash(arrays)[:16]

    @cached_property
    def checked(self) -> Checked:
        """It remembers the model check's verdicts for all the trial's estimators."""
        return Checked(self.demonstration, self.oracle)


def make_trial(cell: Cell, trial: int) -> Trial:
    """The same cell and number always give the same trial."""
    if isinstance(cell.source, Data):
        demonstration = _read(cell, cell.source)[trial].seen_as(cell.view)
        oracle = _stated_oracle(cell.source, demonstration)
        return Trial(demonstration, oracle, None, _stated_truth(cell.source, demonstration))
    setting = _setting(cell, cell.source)
    truth = cell.source.truth.build()
    if isinstance(truth, Misstated):
        run, stated = truth.run(setting, trial, cell.view)
        return Trial(stated, run.instance.oracle, run, run.instance)
    instance, noise_sd = truth.draw(setting, trial)
    rng = stream(cell.seed, "rewards", trial)
    run = run_learner(instance, setting.learner, noise_sd, rng, cell.view, cell.noise)
    # A noise level that was drawn is part of the truth: the observer has only the stated one.
    stated = run.demonstration
    if noise_sd != cell.noise_sd:
        stated = replace(stated, noise_sd=cell.noise_sd)
    return Trial(stated, instance.oracle, run, run.instance)


def checked(job: Job) -> Job:
    """Refuse what is wrong before any work starts. A user's log sets the number of trials."""
    cell = job.cell
    check_choice("view", cell.view, VIEWS)
    if cell.noise_sd is not None or not isinstance(cell.source, Data):
        NOISE.check("noise_sd", cell.noise_sd)
    check_integer("seed", cell.seed, 0)
    check_integer("trials", job.trials, 1, MAX_TRIALS)
    check_integer("keep", job.keep, 0)
    check_integer("replays", job.replays, 0, 10_000)
    estimators = [choice.build() for choice in job.estimators]
    if isinstance(cell.source, Data):
        # There is no point in reading on once the estimator under study could not take the log.
        has_chain = isinstance(estimators[0], Bayes) and cell.demonstrator.file is None
        job = replace(job, trials=len(_read(cell, cell.source, _fits_chain if has_chain else None)))
        for trial in range(1, job.trials if cell.source.truth else 0):
            make_trial(cell, trial)
        arms = make_trial(cell, 0).demonstration.arms
    else:
        setting = _setting(cell, cell.source)
        check_size(cell.source.d, cell.source.n_arms, setting.family)
        instance = cell.source.truth.build().draw(setting, 0)[0]
        arms = instance.arms
        if instance.offers is not None and not setting.learner.takes_offers:
            raise InputError(f"{setting.learner.name} {NEEDS_FIXED_ARMS}")
        check_choice("noise", cell.noise, NOISES)
        setting.learner.facing(cell.noise).check_arms(arms)
    learner = cell.demonstrator.build()
    for key, spec in unknown_settings(learner, cell.noise_sd).items():
        from irlbench.inference.priors import setting_prior

        setting_prior(key, spec, settings_of(learner)[key])
    for estimator in estimators:
        _check_assumptions(estimator, cell, arms.d)
    return job


def _check_assumptions(estimator: object, cell: Cell, d: int) -> None:
    assumed = Assumptions.of(estimator)
    if assumed._replace(ignores_learner=False, doubts=False) == Assumptions():
        return
    from irlbench.inference import priors
    from irlbench.inference.own_model import validate

    priors.theta_prior(assumed.prior, d)
    if assumed.noise_prior is not None:
        priors.noise_prior(assumed.noise_prior)
    if assumed.model is not None:
        # A log that the learner cannot have made is a result, and no fault of the command.
        with suppress(Mismatch):
            validate(
                assumed.model,
                make_trial(cell, 0).demonstration,
                getattr(estimator, "effort", Effort()),
            )


def _setting(cell: Cell, source: Simulation) -> Setting:
    family, learner = source.instance.build(), cell.demonstrator.build()
    return Setting(family, learner, source.d, source.n_arms, cell.noise_sd, cell.seed)


def _fits_chain(rounds: int, offers: int, d: int) -> None:
    if rounds > (most := most_rounds(d, offers)):
        raise InputError(
            f"with {offers} offers a round and {d} features, expectation propagation takes at most "
            f"{most:,} rounds, and the log has more; use its start, fewer features, or estimator=logit"
        )


def _read(cell: Cell, data: Data, check_size: SizeCheck | None = None) -> list[Demonstration]:
    kept = _memory(identity(cell))
    if not kept:
        files, learner = data.files(), cell.demonstrator
        found = read_demonstrations(
            *files, learner.build(), learner.settings, cell.noise_sd, check_size
        )
        data.require_unchanged()
        kept += found
    return kept


@lru_cache(maxsize=1)
def _memory(cell: str) -> list[Demonstration]:
    """Holds the latest cell's files, so that they are read once and not for every trial."""
    return []


def _stated_truth(data: Data, demonstration: Demonstration) -> Instance | None:
    if data.truth is None:
        return None
    run, offers = demonstration.notes, demonstration.offers
    theta = read_truth(Path(data.truth), data.layout(), demonstration.features, run)
    return Instance(demonstration.arms, theta, offers=None if offers is None else lambda _: offers)


def _stated_oracle(data: Data, demonstration: Demonstration) -> Oracle | None:
    if data.best_arm is None and data.best_mean is None:
        return None
    if data.best_arm is None or data.best_mean is None:
        raise InputError("data.best_arm and data.best_mean go together; give both or neither")
    check_between("data.best_mean", data.best_mean, -float("inf"))
    if data.best_arm not in demonstration.arms.ids:
        raise InputError(
            f"data.best_arm={data.best_arm!r} is not an arm in {data.arms or data.log}"
        )
    return Oracle(demonstration.arms.ids.index(data.best_arm), data.best_mean)
