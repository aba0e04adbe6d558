"""The stored record of one estimate: its row of results, and its values by feature."""

from typing import Any

import numpy as np

from irlbench.core import Estimate
from irlbench.evaluation.calibration import calibration_record
from irlbench.evaluation.directions import (
    contrast,
    direction_scores,
    directions,
    leads_with_direction,
    unit,
)
from irlbench.evaluation.learners import inferred_keys
from irlbench.evaluation.run_summary import limits
from irlbench.evaluation.scores import score
from irlbench.running.jobs import Cell, Simulation
from irlbench.running.trials import Trial
from irlbench.simulation.run import Run

# A plug-in's diagnostics must not rename its row.
PLACE = ("cell", "trial", "estimator", "method", "instance", "demonstrator", "seed", "posterior")
HIT_HORIZON = "the learner hit its horizon before it could stop"


def make_record(cell: Cell, trial: Trial | None, sees: str, estimate: Estimate) -> dict[str, Any]:
    """`trial` is None if the demonstration itself failed."""
    row: dict[str, Any] = {
        "sees": sees,
        "status": estimate.status,
        "detail": estimate.detail,
        "approximate": estimate.approximate,
        "route": estimate.route,
        "warnings": estimate.warnings,
        "caveats": " ".join(estimate.caveats),
    }
    if trial is None:
        return {"row": row}
    if getattr(trial.run, "outcome", {}).get("hit_horizon"):
        row["detail"] = estimate.noting(HIT_HORIZON).detail
    demonstration, run = trial.demonstration, trial.run
    truth = None if trial.truth is None else trial.truth.theta
    low, high = (None, None) if (interval := estimate.interval()) is None else interval
    record: dict[str, Any] = {
        "row": {
            **{k: v for k, v in estimate.diagnostics.items() if k not in PLACE},
            **score(estimate, trial.truth),
            **_describe(cell, trial),
            **row,
        },
        "estimates": {
            "feature": demonstration.arms.features,
            "mean": estimate.theta,
            "low": low,
            "high": high,
            "truth": truth,
        },
    }
    record["log_hash"] = trial.log_hash
    turned = leads_with_direction(demonstration) or demonstration.recorded
    if estimate.theta is not None:
        record["row"] |= {"scale_known": bool(estimate.rests_on), "rests_on": estimate.rests_on}
    if estimate.theta is not None and turned:
        found = directions(demonstration, estimate)
        record["estimates"] |= _with_ends("direction", *found.direction)
        record["estimates"] |= _with_ends("difference", *found.difference)
        if truth is not None:
            record["estimates"]["direction_truth"] = unit(contrast(demonstration) @ truth)
            record["row"] |= direction_scores(demonstration, estimate, truth)
    if estimate.retry:
        record["retry"] = estimate.retry
    if estimate.wider is not None and (bounds := estimate.wider.interval()) is not None:
        record["estimates"] |= _with_ends("wider", estimate.wider.theta, *bounds)
        if turned:
            wider = directions(demonstration, estimate.wider)
            record["estimates"] |= _with_ends("wider_direction", *wider.direction)
    if estimate.suspects:
        record["suspects"] = estimate.suspects
    if estimate.posterior is None:
        return record
    record["estimates"]["sd"] = estimate.posterior.theta.std(axis=0, ddof=1)
    record["covariance"] = np.atleast_2d(np.cov(estimate.posterior.theta.T))
    for key in inferred_keys(estimate.posterior, estimate.posterior.draws):
        record["row"][f"{key}_mean"] = np.mean(estimate.posterior.draws[key])
    if run and isinstance(cell.source, Simulation) and cell.source.truth.name == "prior":
        record["calibration"] = calibration_record(estimate.posterior, run)
    return record


def _with_ends(name: str, mean: object, low: object, high: object) -> dict[str, object]:
    return {name: mean, f"{name}_low": low, f"{name}_high": high}


def _describe(cell: Cell, trial: Trial) -> dict[str, object]:
    arms, log = trial.demonstration.arms, trial.demonstration.log
    columns = {
        "view": trial.demonstration.view,
        "d": arms.d,
        "n_arms": len(arms),
        "phases": getattr(log, "phases", None),
        "rounds": log.rounds,
        **trial.demonstration.notes,
    }
    if trial.run is None or not isinstance(cell.source, Simulation):
        return columns
    columns |= limits(
        trial.run, cell.noise == "gaussian", _draws_from_default_prior(cell.source, trial.run)
    )
    return columns | {"regret": trial.run.regret, **trial.run.outcome, **trial.run.instance.notes}


def _draws_from_default_prior(source: Simulation, run: Run) -> bool:
    """Whether θ is drawn from N(0, I/d)."""
    if source.truth.name == "instance":
        return source.instance.name == "gaussian"
    stated = (source.truth.settings.get(key) for key in ("prior", "model"))
    return source.truth.name == "prior" and not any(stated) and run.instance.prior is None
