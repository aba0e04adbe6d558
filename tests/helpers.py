import numpy as np

import irlbench
from irlbench import Arms, Instance

# One size for most tests, so that they share one compiled kernel.
SMALL = ("d=3", "n_arms=40", "demonstrator.phases=3", "replays=2")
CHEAP = (*SMALL, "estimator=lp", "compare=[paper]")


def small_run(name="l2", trial=0, **settings):
    instance = irlbench.make_instance(name, d=3, n_arms=40, trial=trial)
    return irlbench.demonstrate(instance, trial=trial, **{"phases": 3} | settings)


def run_on(vectors, theta, *demonstrator, **settings):
    instance = Instance(Arms(np.array(vectors, dtype=float)), np.array(theta, dtype=float))
    return irlbench.demonstrate(instance, *demonstrator, **settings)


def moment_errors(chains, reference):
    """The gaps in mean and in spread between chains and independent draws, in standard errors."""
    import arviz

    gaps = []
    for power in (1, 2):
        ours, theirs = ((draws - reference.mean(axis=0)) ** power for draws in (chains, reference))
        for feature in range(reference.shape[1]):
            x, y = ours[..., feature], theirs[:, feature]
            variance = x.var() / float(arviz.ess(x, method="mean")) + y.var() / len(y)
            gaps.append(abs(x.mean() - y.mean()) / np.sqrt(variance))
    return np.array(gaps)
