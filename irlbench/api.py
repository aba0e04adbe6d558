"""The Python interface: the command line's steps, one function each."""

from os import PathLike
from pathlib import Path
from typing import Any

from irlbench.catalog import build
from irlbench.core import Demonstration, Estimate, Estimator, InputError, Oracle
from irlbench.core.checks import check_integer
from irlbench.core.estimate import apply_estimator
from irlbench.core.streams import stream
from irlbench.io.demonstrations import read_files
from irlbench.simulation.instances import Instance, check_size
from irlbench.simulation.learners import run_learner
from irlbench.simulation.run import Run


def make_instance(
    name: str = "l2",
    *,
    d: int = 6,
    n_arms: int = 4000,
    seed: int = 0,
    trial: int = 0,
    **settings: Any,
) -> Instance:
    """The instance that the command line uses for this seed and trial."""
    check_size(d, n_arms)
    return build("instance", name, settings).draw(d, n_arms, seed, trial)


def demonstrate(
    instance: Instance,
    demonstrator: str = "phased_elimination",
    *,
    noise_sd: float = 0.2,
    view: str = "decisions",
    seed: int = 0,
    trial: int = 0,
    **settings: Any,
) -> Run:
    """Run a learner once. The result's `demonstration` is what an observer sees."""
    learner = build("demonstrator", demonstrator, settings)
    return run_learner(instance, learner, noise_sd, stream(seed, "rewards", trial), view)


def read_demonstration(
    arms: str | PathLike[str],
    log: str | PathLike[str],
    demonstrator: str = "phased_elimination",
    *,
    noise_sd: float = 0.2,
    view: str = "decisions",
    **settings: Any,
) -> Demonstration:
    """Read `arms.csv` and `log.csv`. The keywords describe the learner that made the log."""
    learner = build("demonstrator", demonstrator, settings)
    return read_files(Path(arms), Path(log), learner, noise_sd, view)


def estimate(
    demonstration: Demonstration,
    estimator: str | Estimator = "bayes",
    *,
    oracle: Oracle | None = None,
    seed: int = 0,
    trial: int = 0,
    **settings: Any,
) -> Estimate:
    """Estimate θ. Check the result's `status` before you use it.

    The oracle reaches only an estimator whose `sees` is "oracle".
    """
    if not isinstance(demonstration, Demonstration):
        raise InputError("estimate needs a Demonstration, such as a run's `demonstration`")
    if isinstance(estimator, str):
        name, chosen = estimator, build("estimator", estimator, settings)
    elif settings:
        raise InputError("settings go with an estimator's name; set them on the object instead")
    else:
        name, chosen = type(estimator).__name__, estimator
    return apply_estimator(chosen, demonstration, oracle, stream(seed, "estimator", name, trial))


def to_arviz(
    demonstration: Demonstration,
    estimate: Estimate,
    *,
    replays: int = 20,
    seed: int = 0,
    trial: int = 0,
) -> Any:
    """An `InferenceData` under ArviZ 0.23, and a `DataTree` under ArviZ 1.x.

    The demonstrator is replayed on `replays` draws each of the prior and of the posterior.
    """
    from irlbench.evaluation.groups import posterior_groups
    from irlbench.inference.arviz_data import as_arviz

    check_integer("replays", replays, 0)
    rng = stream(seed, "replays", trial)
    return as_arviz(posterior_groups(demonstration, estimate, replays, rng))
