"""Which learner fits a log, and the settings that it infers."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from irlbench.core import Demonstration, Posterior
from irlbench.core.arrays import Floats
from irlbench.core.demonstration import settings_of
from irlbench.core.likelihood import PriorSpec
from irlbench.core.settings import NOISE

if TYPE_CHECKING:
    from irlbench.inference.candidates import Ranked

# These say how a comparison treats a log, and nothing of its learner.
UNREMARKABLE = ("forced", "ties", "horizon")


def learner_table(demonstration: Demonstration, prior: PriorSpec = None) -> list[dict[str, Any]]:
    """A line for each learner that the demonstration's stands for, the best first.

    The evidence and the settings are those of its best form, and the probability is that of all.
    """
    if not demonstration.learner.is_a_list:
        return []
    from irlbench.core.computing import computing
    from irlbench.inference.candidates import ranking

    with computing():
        ranks = ranking(demonstration, prior)
    lines: dict[str, dict[str, Any]] = {}
    for each in ranks:
        name = each.demonstration.learner.name
        best = {"learner": name, "log_evidence": each.log_evidence, "probability": 0.0}
        lines.setdefault(name, best | {"settings": _settings(each)})
        lines[name]["probability"] += each.probability
    return list(lines.values())


def with_any_learner(demonstration: Demonstration) -> Demonstration:
    """Under `auto`, with the settings of its own learner that every learner shares."""
    from irlbench.learners.auto import Auto

    learner: Any = demonstration.learner
    if learner.is_a_list:
        return demonstration
    usual = {"forced": 0, "batch": 1, "rewards": "gaussian"}
    shared = {
        key: getattr(learner, key)
        for key in usual
        if getattr(learner, key, usual[key]) != usual[key]
    }
    noise = {key: x for key, x in demonstration.unknown.items() if key == "noise_sd"}
    unstated = demonstration.unstated & {"noise_sd"}
    return replace(
        demonstration,
        learner=Auto(**shared),
        unknown=noise,
        unstated=unstated,
        log=demonstration.step_log,
    )


def inferred_settings(posterior: Posterior, contrast: Floats | None) -> list[dict[str, Any]]:
    """Give the posterior median of each, with a 90% interval.

    With a `contrast`, θ has no known length, so settings in the rewards' unit are given over ‖θ‖.
    """
    logs = list(posterior.logs.values())
    draws: Mapping[str, Any] = logs[0].posterior if len(logs) == 1 else posterior.draws
    declared = settings_of(logs[0].demonstration.learner) if logs else {}
    lines = []
    for key in inferred_keys(posterior, draws):
        name, values = key, draws[key]
        if contrast is not None and declared.get(key, NOISE).scales:
            length = np.linalg.norm(draws["theta"][..., : len(contrast)] @ contrast, axis=-1)
            name, values = f"{key} / ‖θ‖", values / length
        median, low, high = np.quantile(values, [0.5, 0.05, 0.95])
        lines.append({"setting": name, "median": median, "low": low, "high": high})
    return lines


def inferred_keys(posterior: Posterior, draws: Mapping[str, Any]) -> list[str]:
    """List the sites among these draws that are `noise_sd` or a setting of a log's learner."""
    learners = [log.demonstration.learner for log in posterior.logs.values()]
    keys = dict.fromkeys(["noise_sd", *(key for each in learners for key in settings_of(each))])
    return [key for key in keys if key in draws and np.ndim(draws[key]) == 2]


def _settings(ranked: "Ranked") -> str:
    learner: Any = ranked.demonstration.learner
    changed = {
        field.name: getattr(learner, field.name)
        for field in fields(learner)
        if getattr(learner, field.name) != field.default and field.name not in UNREMARKABLE
    }
    return " ".join(
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={str(value).lower()}"
        for key, value in (changed | dict(ranked.fitted)).items()
    )
