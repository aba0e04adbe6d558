"""NumPyro's NUTS on `observe`'s smooth likelihood, beside the exact sampler on the same model."""

import time

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

import irlbench

LOGS = 1
CASES = (("phased_elimination", 6, 4000), ("linucb", 4, 20), ("lingape", 4, 20))


def model(demonstration: irlbench.Demonstration) -> None:
    tau = numpyro.sample("tau", dist.HalfNormal(1))
    theta = numpyro.sample("theta", dist.Normal(0, tau).expand([demonstration.arms.d]).to_event(1))
    irlbench.observe("log", demonstration, theta)


def main() -> None:
    for learner, d, n_arms in CASES:
        shifts, spreads, seconds = [], [], np.zeros(2)
        for trial in range(LOGS):
            instance = irlbench.make_instance("gaussian", d=d, n_arms=n_arms, trial=trial)
            seen = irlbench.demonstrate(instance, learner, trial=trial).demonstration
            started = time.perf_counter()
            exact = (
                irlbench.sample(model, seen, draws=500, replays=0)
                .posterior["theta"]
                .values.reshape(-1, d)
            )
            middle = time.perf_counter()
            mcmc = MCMC(
                NUTS(model, dense_mass=True), num_warmup=300, num_samples=1000, progress_bar=False
            )
            mcmc.run(jax.random.key(trial), seen)
            draws = np.asarray(mcmc.get_samples()["theta"])
            seconds += middle - started, time.perf_counter() - middle
            shifts += list(abs(draws.mean(axis=0) - exact.mean(axis=0)) / exact.std(axis=0))
            spreads += list(draws.std(axis=0) / exact.std(axis=0))
        print(
            f"  {learner}: shift at most {max(shifts):.2f} sd, spread {min(spreads):.2f} to "
            f"{max(spreads):.2f}, in {seconds[1] / seconds[0]:.1f} times the time",
            flush=True,
        )


if __name__ == "__main__":
    main()
