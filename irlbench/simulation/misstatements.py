"""Runs that differ in one thing from what their observer is told."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from irlbench.core import Demonstration, InputError, Learner, PhaseLog, StepLog
from irlbench.core.checks import check_choice, check_flag
from irlbench.core.demonstration import settings_of, unknown_settings
from irlbench.core.settings import DEFAULT_NOISE, setting
from irlbench.core.streams import stream
from irlbench.simulation.instances import Instance
from irlbench.simulation.learners import run_learner
from irlbench.simulation.run import Run
from irlbench.simulation.truths import FromInstance, Setting

FAULTS = ("noise", "setting", "norm", "learner", "rows")
# A few factors, since some learners compile anew for each value of a setting.
FACTORS = (1 / 5, 1 / 3, 1 / 2, 1 / 1.5, 1.5, 2, 3, 5)
LEAST_NORM, MOST_NORM = 1.5, 30.0
LOST_SHARE = 0.01
# To misstate one of these rescales θ, which no log reveals.
WIDTHS = ("alpha", "scale", "temperature", "norm_bound")
SHARES = ("iota", "delta", "explore")
# The settings that may be misstated. One is drawn by its place here, on which stored trials rest.
MISSTATED = (
    *("iota", "delta", "regularization", "norm_bound", "explore", "baseline", "epsilon"),
    *("learning_rate", "alpha", "scale", "temperature", "width_floor"),
)


class Truth(NamedTuple):
    """What really ran, and the columns that say how that differs from what is stated."""

    instance: Instance
    learner: Learner
    noise_sd: float
    columns: dict[str, object]


@dataclass(frozen=True)
class Misstated(FromInstance):
    """The cell's settings are what the observer states. The run differs from them by the `fault`.

    Its log counts as a user's, so it is checked and doubted. `any` draws a fault for each trial.
    Unless the settings are `stated`, the observer names the learner and nothing else.
    """

    fault: str = setting(
        "`noise`, `setting`, `norm`, `learner`, `rows` or `none`. `any` draws one of the five.",
        "any",
    )
    stated: bool = setting(
        "With `false`, the observer names the learner and states nothing else.", True
    )

    def __post_init__(self) -> None:
        check_choice("truth.fault", self.fault, ["any", "none", *FAULTS])
        check_flag("truth.stated", self.stated)

    def draw(self, setting: Setting, trial: int) -> tuple[Instance, float]:
        if unknown_settings(setting.learner, setting.noise_sd):
            raise InputError("truth=misstated needs a number for noise_sd and for every setting")
        if self.fault in FAULTS and self.fault not in _possible_faults(setting.learner):
            raise InputError(f"truth.fault={self.fault} does not apply to {setting.learner.name}")
        return super().draw(setting, trial)

    def run(self, setting: Setting, trial: int, view: str) -> tuple[Run, Demonstration]:
        """The true run, and its log under the stated settings."""
        rng = stream(setting.seed, "misstated", setting.learner.name, self.fault, trial)
        fault = (
            str(rng.choice(_possible_faults(setting.learner)))
            if self.fault == "any"
            else self.fault
        )
        truth = _changed(fault, setting, self.draw(setting, trial)[0], rng)
        run = run_learner(truth.instance, truth.learner, truth.noise_sd, rng, view)
        arms, log, learner = run.demonstration.arms, run.demonstration.log, setting.learner
        if fault == "rows":
            log = _without_some_rows(log, rng)
        stated = [*settings_of(learner), *learner.inferred] if self.stated else []
        learner = learner if self.stated else type(learner)()
        if learner.in_phases and isinstance(log, StepLog):
            log = learner.split_into_phases(log, arms)
        learner, log, _ = learner.as_recorded(log, arms, stated, None)
        noise_sd = setting.noise_sd if self.stated else DEFAULT_NOISE
        seen = Demonstration(arms, log, learner, noise_sd, recorded=True)
        columns = {"fault": fault, "scale_knowable": True} | truth.columns
        return replace(run, outcome=columns), seen.stating_only(stated)


def _possible_faults(learner: Learner) -> list[str]:
    """Clicks have no noise level, and a chance cannot be scaled up."""
    clicks = getattr(learner, "rewards", "gaussian") != "gaussian"
    ruled_out = {"noise": clicks, "norm": clicks, "setting": not _settings(learner)}
    return [fault for fault in FAULTS if not ruled_out.get(fault)]


def _settings(learner: Any) -> dict[str, float]:
    """The real numbers that its decisions depend on."""
    values = {field.name: getattr(learner, field.name) for field in fields(learner)}
    if any(values.get(key) is not None for key in ("alpha", "scale")):
        values |= {"delta": None, "norm_bound": None}
    return {key: float(values[key]) for key in MISSTATED if values.get(key)}


def _changed(fault: str, setting: Setting, instance: Instance, rng: np.random.Generator) -> Truth:
    learner: Any = setting.learner
    truth, settings = Truth(instance, learner, setting.noise_sd, {}), _settings(learner)
    factor = float(rng.choice(FACTORS))
    if fault == "noise":
        has_width = learner.in_phases or not settings.keys().isdisjoint([*WIDTHS, "epsilon"])
        columns = {"misstated": "noise_sd", "factor": factor, "scale_knowable": has_width}
        return truth._replace(noise_sd=setting.noise_sd * factor, columns=columns)
    if fault == "setting":
        key = str(rng.choice(list(settings)))
        factor = 1 / factor if key in SHARES and settings[key] * factor >= 1 else factor
        columns = {"misstated": key, "factor": factor, "scale_knowable": key not in WIDTHS}
        return truth._replace(
            learner=replace(learner, **{key: settings[key] * factor}), columns=columns
        )
    if fault == "norm":
        factor = float(np.exp(rng.uniform(np.log(LEAST_NORM), np.log(MOST_NORM))))
        larger = replace(instance, theta=instance.theta * factor)
        return truth._replace(instance=larger, columns={"factor": factor})
    if fault == "learner":
        other = _another(learner, rng)
        return truth._replace(learner=other, columns={"misstated": other.name})
    return truth


def _another(learner: Any, rng: np.random.Generator) -> Learner:
    """One that maximises its reward, in the same circumstances."""
    from irlbench.learners.auto import FAMILIES

    kinds = [kind for kind, _ in FAMILIES if kind is not type(learner)]
    kind = kinds[rng.integers(len(kinds))]
    settings: dict[str, Any] = {key: 1.0 for key in ("alpha", "scale") if hasattr(kind, key)}
    if hasattr(learner, "forced"):
        settings |= {key: getattr(learner, key) for key in ("horizon", "forced", "rewards")}
    return kind(**settings)


def _without_some_rows(log: PhaseLog | StepLog, rng: np.random.Generator) -> PhaseLog | StepLog:
    """A row is a round, or an arm in a phase. At least one is lost."""

    def lost(rows: int) -> np.ndarray:
        return rng.choice(rows, min(max(round(LOST_SHARE * rows), 1), rows - 1), replace=False)

    if isinstance(log, StepLog):
        return log.take(np.delete(np.arange(log.rounds), lost(log.rounds)))
    pulls = log.pulls.copy()
    eliminated = (
        np.zeros(pulls.shape, dtype=bool) if log.eliminated is None else log.eliminated.copy()
    )
    # A phase with no pull left would be no phase.
    spare = (pulls > 0) & (np.count_nonzero(pulls, axis=1) > 1)[:, None]
    rows = np.argwhere(spare | (eliminated & (pulls == 0)))
    places = tuple(rows[lost(len(rows))].T)
    pulls[places], eliminated[places] = 0, False
    return PhaseLog(pulls, eliminated if log.has_decisions else None, log.cut_short)
