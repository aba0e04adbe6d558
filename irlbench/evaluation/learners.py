"""Which learner fits a log, and the settings that it infers."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from irlbench.core import Demonstration, Learner, Posterior
from irlbench.core.demonstration import Ranked
from irlbench.core.likelihood import PriorSpec
from irlbench.core.unknowns import UNKNOWNS

# These say how a comparison treats a log, and nothing of its learner.
UNREMARKABLE = ("forced", "ties", "horizon")


def learner_table(demonstration: Demonstration, prior: PriorSpec = None) -> list[dict[str, Any]]:
    """A line for each learner that the demonstration's stands for, the best first."""
    from irlbench.core.computing import computing

    with computing():
        ranking = demonstration.learner.ranking(demonstration, prior)
    return [
        {
            "learner": each.learner.name,
            "log_evidence": each.log_evidence,
            "probability": each.probability,
            "settings": _settings(each),
        }
        for each in ranking
    ]


def with_any_learner(demonstration: Demonstration) -> Demonstration:
    """Under `auto`, with the settings of its own learner that every learner shares."""
    from irlbench.learners.auto import Auto

    learner: Any = demonstration.learner
    if type(learner).ranking is not Learner.ranking:
        return demonstration
    usual = {"forced": 0, "batch": 1, "rewards": "gaussian"}
    shared = {
        key: getattr(learner, key)
        for key in usual
        if getattr(learner, key, usual[key]) != usual[key]
    }
    noise = {key: x for key, x in demonstration.unknown.items() if key == "noise_sd"}
    return replace(demonstration, learner=Auto(**shared), unknown=noise, log=demonstration.step_log)


def inferred_settings(posterior: Posterior) -> list[dict[str, Any]]:
    """The posterior median of each, with a 90% interval."""
    logs = list(posterior.logs.values())
    draws: Mapping[str, Any] = logs[0].posterior if len(logs) == 1 else posterior.draws
    lines = []
    for key in (key for key in UNKNOWNS if key in draws):
        median, low, high = np.quantile(draws[key], [0.5, 0.05, 0.95])
        lines.append({"setting": key, "median": median, "low": low, "high": high})
    return lines


def _settings(ranked: Ranked) -> str:
    learner: Any = ranked.learner
    changed = {
        field.name: getattr(learner, field.name)
        for field in fields(learner)
        if getattr(learner, field.name) != field.default and field.name not in UNREMARKABLE
    }
    return " ".join(
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={str(value).lower()}"
        for key, value in (changed | dict(ranked.fitted)).items()
    )
