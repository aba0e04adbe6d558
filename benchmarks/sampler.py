"""Effective draws a second at l2, d = 6, on the same logs: with warm-up, without compilation."""

import time
from typing import Any

import numpy as np

import irlbench

LOGS = 2
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "bayes": ("bayes", {}),
    "bayes, with as many draws as nuts": ("bayes", {"draws": 1000}),
    "nuts, plain": ("nuts", {"guided": False, "warmup": 1000}),
    "nuts, guided": ("nuts", {}),
    "nuts, guided and pruned": ("nuts", {"prune": True}),
    "svi": ("svi", {}),
}


def fit(run: irlbench.Run, name: str, settings: dict[str, Any]) -> tuple[irlbench.Estimate, float]:
    """With its processor time, which other work on the machine disturbs less than the clock."""
    clock, processor = time.perf_counter(), time.process_time()
    found = irlbench.estimate(run.demonstration, name, **settings)
    share = (time.process_time() - processor) / (time.perf_counter() - clock)
    return found, share * found.diagnostics["sampling_seconds"]


def main() -> None:
    runs = [irlbench.demonstrate(irlbench.make_instance(trial=t), trial=t) for t in range(LOGS)]
    irlbench.estimate(runs[0].demonstration)
    speeds, exact = {}, []
    for label, (name, settings) in METHODS.items():
        found, times = zip(*(fit(run, name, settings) for run in runs), strict=True)
        draws = [estimate.posterior.theta for estimate in found if estimate.posterior]
        exact = exact or draws
        ess, seconds = sum(estimate.diagnostics["ess_bulk"] for estimate in found), sum(times)
        speeds[label] = ess / seconds
        pairs = list(zip(draws, exact, strict=True))
        shifts = np.array([(x.mean(axis=0) - y.mean(axis=0)) / y.std(axis=0) for x, y in pairs])
        spread = np.mean([x.std(axis=0) / y.std(axis=0) for x, y in pairs])
        print(
            f"  {label}: {speeds[label]:.1f} ESS/s in {seconds / LOGS:.2f} s a log, "
            f"bayes is {speeds['bayes'] / speeds[label]:.1f} times that; "
            f"shift {np.sqrt(np.mean(shifts**2)):.2f} sd, spread {spread:.2f}, "
            f"{sum(e.status == 'ok' for e in found)}/{LOGS} ok",
            flush=True,
        )


if __name__ == "__main__":
    main()
