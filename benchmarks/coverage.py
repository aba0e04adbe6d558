"""How often 90% intervals cover θ, for every named learner, on fixed arms and on offers.

Usage: python -m benchmarks.coverage [logs] [seed] [kind …]. θ is drawn from the prior, and every
setting is known. A log that is declined counts in no share but its own.
"""

import sys
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import irlbench
from irlbench.catalog import build
from irlbench.evaluation.scores import score
from irlbench.inference.priors import sample_prior, theta_prior
from irlbench.simulation.contexts import as_seen_by

LOGS, SEED, ROUNDS, NOISE = 200, 2026, 300, 0.3
FIXED, PLAIN = ("gaussian", 3, 10), ("plain", 3, 4)
OFFERS, PER_ARM = ("contextual", 3, 4), ("per_arm", 2, 3)
ON_FEATURES: dict[str, dict[str, Any]] = {
    **{name: {} for name in ("linucb", "epsilon_greedy", "softmax", "gradient")},
    "lints": {"scale": 1.0},
    "vw": {"explore": 0.1},
}
PRESETS: dict[str, dict[str, Any]] = {
    **{f"mabwiser_{name}": {} for name in ("linucb", "lints", "lingreedy")},
    "obp_linucb": {"alpha": 1.0},
    **{name: {} for name in ("obp_lints", "contextualbandits_linucb", "river_linucb")},
}
# Each kind of log: its instance, its learner and the learner's settings.
KINDS: dict[str, tuple[tuple[str, int, int], str, dict[str, Any]]] = {
    **{f"{name}/fixed": (FIXED, name, own) for name, own in ON_FEATURES.items()},
    **{f"{name}/offers": (OFFERS, name, own) for name, own in ON_FEATURES.items()},
    **{f"{name}/plain": (PLAIN, name, own) for name, own in PRESETS.items()},
    **{f"{name}/offers": (PER_ARM, name, own) for name, own in PRESETS.items()},
    **{f"{name}/plain": (PLAIN, name, {}) for name in ("epsilon_greedy", "ucb1", "beta_ts")},
    "linucb/exploring": (FIXED, "linucb", {"alpha": 1.0, "explore": 0.05}),
    "linucb/baseline": (PER_ARM, "linucb", {"alpha": 1.0, "baseline": "unknown"}),
    "lints/long": (("gaussian", 4, 20), "lints", {"horizon": 10_000}),
    "lingape/fixed": (FIXED, "lingape", {"epsilon": 0.2, "horizon": 10**8}),
    "xy_static/fixed": (("gaussian", 3, 5), "xy_static", {"epsilon": 0.5, "horizon": 10**8}),
}


def measured(kind: str, seed: int, trial: int) -> dict[str, float]:
    (family, d, n_arms), name, settings = KINDS[kind]
    instance = irlbench.make_instance(family, d=d, n_arms=n_arms, seed=seed, trial=trial)
    settings = {"horizon": ROUNDS} | settings
    instance = as_seen_by(instance, build("demonstrator", name, settings))
    if family == "plain" and name != "beta_ts":  # Only clicks need means between 0 and 1.
        instance = replace(instance, prior=None)
    rng = np.random.default_rng([seed, trial])
    theta = sample_prior(theta_prior(instance.prior, instance.arms.d), rng)
    instance = replace(instance, theta=theta)
    run = irlbench.demonstrate(instance, name, noise_sd=NOISE, seed=seed, trial=trial, **settings)
    found = irlbench.estimate(run.demonstration, seed=seed, trial=trial)
    if found.status != "ok":
        return {"declined": 1.0}
    scores = score(found, run.instance)
    return {"declined": 0.0, "covered": scores["coverage_90"], "far": float(scores["max_z"] > 4)}


def main(logs: int = LOGS, seed: int = SEED, kinds: list[str] | None = None) -> None:
    for kind in kinds or KINDS:
        with threadpool_limits(1):
            rows = pd.DataFrame([measured(kind, seed, trial) for trial in range(logs)])
        print(
            f"  {kind}: covers {rows['covered'].mean():.1%} ± {rows['covered'].sem():.1%}; of {logs} logs, "
            f"{rows['far'].sum():.0f} are over 4 sds off and {rows['declined'].sum():.0f} declined",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), kinds=sys.argv[3:])  # type: ignore[arg-type,misc]
