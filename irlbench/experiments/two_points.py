"""The two-point check: run θ and a nearby θ′, and hold errors and tests to their limits."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from irlbench.core.arrays import Floats
from irlbench.evaluation.bounds import (
    TwoPoints,
    accuracy_verdict,
    error_verdict,
    gram_bound,
    rounds_bound,
)
from irlbench.report.findings import Picture, Table
from irlbench.report.style import look, panels, shared_legend
from irlbench.store.results import Results

NOTE = (
    "θ′ lies along the least explored direction, at a separation counted in units of σ/√λ. An "
    "estimator with the oracle is held only to a pair that has the same oracle. The test picks the "
    "point that the estimate makes likelier: for pooled that is the best test on the rewards, and "
    "for a posterior it is close to the best on the behaviour."
)


def two_point_blocks(results: Results) -> list[Table | Picture]:
    """Le Cam's limits for each pair, beside what the estimators reach."""
    constants, lines = [], []
    for base, others in _pairs(results):
        settings, rows = results.settings(base), results.rows(base)
        summaries, noise_sd = results.run_summaries(rows), settings["noise_sd"]
        gram = np.mean([each["gram"] for each in summaries], axis=0)
        rounds = float(rows["rounds"].mean())
        names = {"demonstrator": settings["demonstrator"], "d": settings["d"]}
        constants.append(
            {
                **names,
                "mean rounds": rounds,
                "λ": np.linalg.eigvalsh(gram)[0],
                "σ/(4√λ)": gram_bound(gram, noise_sd),
                "(σ/4ρ)√(d/T)": rounds_bound(
                    settings["d"], rounds, summaries[0]["arm_norm"], noise_sd
                ),
            }
        )
        lines += [names | line for other in others for line in _checks(results, base, other, gram)]
    frame = pd.DataFrame(lines)
    tables: list[Table | Picture] = [
        Table(
            "constants",
            "The bound, with its constants",
            pd.DataFrame(constants),
            "λ is the least eigenvalue of the mean Gram matrix.",
        ),
        Table("two_points", "Two points", frame, NOTE),
    ]
    return [*tables, _accuracy(frame)] if lines else tables


def _pairs(results: Results) -> Iterator[tuple[str, list[str]]]:
    families: dict[str, list[str]] = {}
    for cell, rows in results.cells():
        settings = results.settings(cell)
        if settings.get("truth") == "pair" and results.run_summaries(rows):
            shared = {key: value for key, value in settings.items() if not key.startswith("truth.")}
            families.setdefault(str(shared), []).append(cell)
    for cells in families.values():
        bases = [cell for cell in cells if results.settings(cell)["truth.separation"] == 0]
        if bases:
            yield bases[0], [cell for cell in cells if cell not in bases]


def _checks(results: Results, base: str, other: str, gram: Floats) -> Iterator[dict[str, Any]]:
    sides = [results.rows(cell) for cell in (base, other)]
    known = [results.records[rows[rows["status"] == "ok"].index[0]] for rows in sides]
    points = np.array([record["estimates"]["truth"] for record in known])
    settings = results.settings(other)
    oracles = [results.run_summaries(rows)[0]["oracle"] for rows in sides]
    limits = TwoPoints.between(points[0], points[1], gram, settings["noise_sd"])
    for method in sides[1]["method"].unique():
        own = [rows[rows["method"] == method] for rows in sides]
        same_oracle = np.allclose(oracles[0], oracles[1], rtol=0, atol=1e-9)
        if (
            method == "forward"
            or any(x["abs_error"].isna().all() for x in own)
            or (own[1]["sees"].iloc[0] == "oracle" and not same_oracle)
        ):
            continue
        worse = max((rows["abs_error"] for rows in own), key=pd.Series.mean)
        right = [
            [_choice(results.records[index], points) == side for index in rows.index]
            for side, rows in enumerate(own)
        ]
        # The two sides share their noise by trial, so a trial's two answers count as one.
        accuracy = np.mean([side[: min(map(len, right))] for side in right], axis=0)
        verdicts = [
            error_verdict(worse, limits.least_error),
            accuracy_verdict(accuracy, limits.best_accuracy),
        ]
        yield {
            "pair": "same oracle" if settings["truth.oracle"] else "plain",
            "separation": float(np.sqrt(2 * limits.divergence)),
            "estimator": method,
            "worse error": worse.mean(),
            "bound": limits.least_error,
            "test accuracy": accuracy.mean(),
            "limit": limits.best_accuracy,
            "verdict": min(
                verdicts, key=lambda word: (word != "breaks the bound", word == "holds")
            ),
        }


def _choice(record: Mapping[str, Any], points: Floats) -> int:
    mean = record.get("estimates", {}).get("mean")
    if mean is None:
        return -1
    precision = (
        np.linalg.pinv(record["covariance"]) if "covariance" in record else np.eye(len(mean))
    )
    precision = np.asarray(record.get("facts", {}).get("gram", precision))
    return int(((points - mean) @ precision * (points - mean)).sum(axis=1).argmin())


def _accuracy(frame: pd.DataFrame) -> Picture:
    figure, axes = panels(frame["demonstrator"].nunique(), sharey=True)
    methods = list(frame[frame["pair"] == "plain"]["estimator"].unique())
    grid = np.linspace(0, frame["separation"].max(), 100)
    for axis, (learner, lines) in zip(axes, frame.groupby("demonstrator", sort=False), strict=True):
        axis.plot(
            grid,
            [TwoPoints(x, x**2 / 2).best_accuracy for x in grid],
            ":",
            color="black",
            label="limit",
        )
        for method, own in (
            lines[lines["pair"] == "plain"]
            .sort_values("separation")
            .groupby("estimator", sort=False)
        ):
            axis.plot(own["separation"], own["test accuracy"], **look(method, methods))
        axis.set(title=learner, xlabel="separation, in σ/√λ")
    axes[0].set_ylabel("accuracy of the test")
    shared_legend(figure)
    return Picture(
        "two_points",
        "Telling θ from θ′",
        figure,
        "Chance alone can put a point a little above the limit; the verdicts allow for it.",
    )
