"""What the studies and the report need to know of a simulated run, beyond its errors."""

from contextlib import suppress
from typing import Any

import numpy as np

from irlbench.core import Unsupported
from irlbench.core.arrays import Floats
from irlbench.estimators.paper import plane_geometry, simplex
from irlbench.evaluation.bounds import bayes_floor, gram_bound, rounds_bound
from irlbench.evaluation.scores import top_ten
from irlbench.learners.phased_elimination.rule import elimination_rule
from irlbench.simulation.run import Run

MOST_ARMS_LISTED = 100


def summarise_run(run: Run) -> dict[str, Any]:
    """It is stored with the row of `pooled`."""
    instance, log = run.instance, run.demonstration.log
    vectors = run.design[0]
    summary = {
        "gram": run.gram,
        "arm_norm": np.linalg.norm(vectors, axis=1).max(),
    }
    if instance.offers is not None:
        return summary | {"top_ten": {}}
    summary |= {
        "oracle": [instance.oracle.best_arm, instance.oracle.best_mean],
        "top_ten": {"most pulled": top_ten(log.counts, instance.means)},
    }
    if instance.popularity is not None:
        summary["top_ten"]["most popular"] = top_ten(instance.popularity, instance.means)
    if len(vectors) <= MOST_ARMS_LISTED:
        summary["pulls"] = dict(zip(instance.arms.ids, log.counts.tolist(), strict=True))
    with suppress(Unsupported):
        summary["survivors"] = run.demonstration.phase_log.survived.sum(axis=1)
        summary["bands"] = _bands(run)
    if "recommended" in run.outcome:
        summary["bound_ratios"] = _bound_ratios(run, summary["gram"])
    return summary


def limits(run: Run, is_gaussian: bool, has_default_prior: bool) -> dict[str, float]:
    """The columns that say how well anyone could do. The bounds need Gaussian noise."""
    seen = run.demonstration
    columns = {"least_eigenvalue": max(float(np.linalg.eigvalsh(run.gram)[0]), 0.0)}
    if not is_gaussian or getattr(seen.learner, "rewards", "gaussian") != "gaussian":
        return columns
    noise_sd = run.settings.get("noise_sd", seen.noise_sd)
    arm_norm = np.linalg.norm(run.design[0], axis=1).max()
    columns["rounds_bound"] = rounds_bound(len(run.gram), run.design[1].sum(), arm_norm, noise_sd)
    # A direction that no pull explores leaves an error as large as θ may be, which is no number.
    if np.linalg.matrix_rank(run.gram) == len(run.gram):
        columns["lower_bound"] = gram_bound(run.gram, noise_sd)
    if has_default_prior:
        columns["bayes_floor"] = bayes_floor(run.gram, noise_sd) ** 0.5
    return columns


def _bands(run: Run) -> dict[str, Any]:
    """Lemma 4.1's band of gaps, and Assumption 4.1's greatest ω at the last phase (1 if it fails)."""
    log, rule = run.demonstration.phase_log, elimination_rule(run.demonstration)
    instance, iota = run.instance, rule.iota
    epsilon = rule.accuracies(np.arange(1, log.phases + 1))[:, None]
    vectors, gaps = instance.arms.vectors, instance.means.max() - instance.means
    planes = simplex(vectors[instance.oracle.best_arm], np.random.default_rng(0))
    distance, angle, outward = plane_geometry(vectors, *planes)
    near = (distance * np.linalg.norm(instance.theta) <= 2 * epsilon[-1]) & (outward > 0)
    found = {}
    for name, low in (("printed", 2 * (1 - iota)), ("corrected", 2 * (1 + iota))):
        inside = (gaps > low * epsilon) & (gaps <= 4 * (1 - iota) * epsilon)
        reach = np.where(near & inside[-1][:, None], angle, 0).max(axis=0).min()
        least = 3 * (1 - iota) * epsilon[-1, 0]
        found[name] = {
            "arms": inside.sum(),
            "eliminated": (inside & log.require_eliminations()).sum(),
            "omega": np.log(least) / np.log(min(reach, 0.999))
            if least < min(reach, 0.999)
            else 1.0,
        }
    return found


def _bound_ratios(run: Run, gram: Floats) -> dict[str, float]:
    """At the last round, the worst arm's error over its width. A bound holds if that is at most 1."""
    from irlbench.core.computing import computing
    from irlbench.learners.linucb import LinUCB
    from irlbench.learners.xy_static import static_radius

    seen, theta = run.demonstration, run.instance.theta
    vectors, ridge = seen.arms.vectors, LinUCB(delta=getattr(seen.learner, "delta", 0.05))
    with computing():
        rule = ridge.make_rule()
        assert rule is not None
        regularised = rule.gram(vectors, seen.log.counts)
        adaptive = np.asarray(ridge.make_bonus()(rule.setup(vectors, seen.noise_sd), regularised))
        radius = float(
            static_radius(seen.noise_sd, float(seen.log.rounds), len(vectors), ridge.delta)
        )
    static = radius * np.sqrt(np.maximum((vectors @ np.linalg.pinv(gram) * vectors).sum(axis=1), 0))
    shrunk = np.asarray(regularised.inverse) @ (run.reward_totals @ vectors)
    return {
        "static": np.max(abs(vectors @ (run.pooled - theta)) / (static + 1e-300)),
        "self-normalised": np.max(abs(vectors @ (shrunk - theta)) / (adaptive + 1e-300)),
    }
