"""The Python interface: the command line's steps, one function each."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from warnings import warn

import numpy as np

from irlbench.catalog import build, default_size, short_name, unnamed_learner
from irlbench.core import (
    Arms,
    Assumptions,
    Demonstration,
    Estimate,
    Estimator,
    InputError,
    Learner,
    Mismatch,
    Oracle,
    progress,
)
from irlbench.core.arrays import Array
from irlbench.core.checks import check_integer
from irlbench.core.likelihood import PriorSpec, check_prior
from irlbench.core.streams import stream
from irlbench.estimators.bayes import Bayes
from irlbench.evaluation.model_check import Checked, check_model, judged
from irlbench.io import demonstrations
from irlbench.io.layout import Layout
from irlbench.simulation.instances import Instance, check_size
from irlbench.simulation.learners import run_learner
from irlbench.simulation.run import Run


def make_instance(
    name: str | PathLike[str] = "l2",
    *,
    d: int | None = None,
    n_arms: int | None = None,
    seed: int = 0,
    trial: int = 0,
    **settings: Any,
) -> Instance:
    """The instance that the command line uses for this seed and trial. `name` may be a plug-in's path."""
    family = build("instance", str(name), settings)
    usual = default_size(str(name))
    d, n_arms = usual["d"] if d is None else d, usual["n_arms"] if n_arms is None else n_arms
    check_size(d, n_arms, family)
    return family.draw(d, n_arms, seed, trial)


def demonstrate(
    instance: Instance,
    demonstrator: str | Learner = "phased_elimination",
    *,
    noise_sd: float | str = 0.2,
    noise: str = "gaussian",
    view: str = "decisions",
    seed: int = 0,
    trial: int = 0,
    **settings: Any,
) -> Run:
    """Run a learner once. The result's `demonstration` is what an observer sees."""
    learner = _learner(demonstrator, settings)
    return run_learner(instance, learner, noise_sd, stream(seed, "rewards", trial), view, noise)


def _learner(demonstrator: str | Learner, settings: Mapping[str, Any]) -> Learner:
    if not isinstance(demonstrator, Learner):
        built: Learner = build("demonstrator", str(demonstrator), settings)
        return built
    if settings:
        raise InputError("settings go with a learner's name; set them on the object instead")
    return demonstrator


def read_demonstrations(
    arms: Any,
    log: Any,
    demonstrator: str | Learner | None = None,
    *,
    noise_sd: float | str | None = None,
    view: str = "decisions",
    layout: Layout | None = None,
    **settings: Any,
) -> dict[Any, Demonstration]:
    """A demonstration for each group of a log, or for each pair (group, session).

    The settings describe the learner that made it.

    `arms` is a path, a data frame, a matrix or `Arms`. `log` is a path, a data frame, a mapping of
    columns, or a list of the ids that were pulled. A matrix's rows have the ids 0, 1, …

    `arms` is None if the log brings its own features, or has none. The noise level and the settings
    that are not given are inferred. With no learner named, the log is one of phases, whose thresholds
    are unknown. A learner object states each setting in which it differs from its class's default.
    """
    if demonstrator is None:
        demonstrator, settings = unnamed_learner(settings)
    learner = _learner(demonstrator, settings)
    if isinstance(demonstrator, Learner):
        usual: dict[str, Any] = {key: getattr(type(learner), key, None) for key in vars(learner)}
        settings = {k: x for k, x in vars(learner).items() if not np.array_equal(x, usual[k])}
    arms = Arms(np.asarray(arms)) if isinstance(arms, np.ndarray | list) else arms
    log = {"arm": log} if isinstance(log, np.ndarray | list | tuple) else log
    files = None if arms is None else _source(arms), _source(log), layout or Layout()
    found = demonstrations.read_demonstrations(*files, learner, settings, noise_sd)
    _log_left_out(found[0].reading)
    return {_name(each): each.seen_as(view) for each in found}


def _name(demonstration: Demonstration) -> str | tuple[str, str]:
    group = demonstration.notes.get("group", "")
    return (group, demonstration.notes["session"]) if demonstration.sessions else group


def read_demonstration(
    arms: Any, log: Any, demonstrator: str | Learner | None = None, **options: Any
) -> Demonstration:
    """As `read_demonstrations`, for a log of one run."""
    found = read_demonstrations(arms, log, demonstrator, **options)
    if len(found) > 1:
        raise InputError(f"the log has {len(found)} groups or sessions; use read_demonstrations")
    return next(iter(found.values()))


def _log_left_out(reading: Any) -> None:
    left_out = reading[(reading["why"] != "") & ~reading["why"].str.contains("rewards|the rows")]
    for why, names in left_out.groupby("why", sort=False)["column"]:
        logging.getLogger(__name__).warning("ignoring the columns %s: %s", ", ".join(names), why)


def _source(table: Any) -> Any:
    import pandas as pd

    if isinstance(table, str | PathLike):
        return Path(table).expanduser()
    try:
        return table if isinstance(table, Arms) else pd.DataFrame(table)
    except ValueError as error:
        raise InputError(f"a {type(table).__name__} cannot be read as a table: {error}") from error


def estimate_groups(
    demonstrations: Mapping[Any, Demonstration], estimator: Any = "bayes", **options: Any
) -> dict[Any, Estimate]:
    """`estimate` for each group. With `pool=True`, they share one posterior, with a site `population`.

    A session that is left out of the mapping has no part in its group's settings.
    """
    given = {
        (x.notes.get("group"), x.step_log.pulled.tobytes())
        for x in demonstrations.values()
        if x.sessions
    }

    def as_given(name: Any, each: Demonstration) -> Demonstration:
        if "session" not in each.notes:
            return replace(each, notes={**each.notes, "group": name}, peers=())
        own = (x for x in each.sessions if (each.notes["group"], x.log.pulled.tobytes()) in given)
        return replace(each, sessions=tuple(own), peers=())

    peers = tuple(as_given(name, each) for name, each in demonstrations.items())
    return {
        name: estimate(replace(each, peers=peers), estimator, trial=number, **options)
        for number, (name, each) in enumerate(zip(demonstrations, peers, strict=True))
    }


def estimate(
    demonstration: Demonstration,
    estimator: str | PathLike[str] | Estimator | Callable[..., object] = "bayes",
    *,
    oracle: Oracle | None = None,
    seed: int = 0,
    trial: int = 0,
    **settings: Any,
) -> Estimate:
    """Estimate θ. Check the result's `status` and `warnings` before you use it.

    `estimator` is a name, the path of a plug-in, a function or an object. A user's log is checked
    against its learner first. With `model=fn`, `bayes` samples your own NumPyro model: see `observe`.
    The oracle reaches only an estimator whose `sees` is "oracle".
    """
    if not isinstance(demonstration, Demonstration):
        raise InputError(
            "estimate needs a Demonstration, such as a run's `demonstration`; "
            "for several, use estimate_groups"
        )
    if not isinstance(oracle, Oracle | None):
        raise InputError(
            f"oracle must be an Oracle, such as an instance's; got {oracle!r}. "
            "For a posterior that uses it, pass Bayes(oracle=True) as the estimator too"
        )
    if isinstance(estimator, str | PathLike):
        name, chosen = short_name(str(estimator)), build("estimator", str(estimator), settings)
    elif settings:
        raise InputError("settings go with an estimator's name; set them on the object instead")
    elif callable(getattr(estimator, "estimate", None)) and not isinstance(estimator, type):
        name, chosen = type(estimator).__name__, estimator
    elif callable(estimator) and not isinstance(estimator, type):
        sees = getattr(estimator, "sees", "behaviour")
        name, chosen = "function", SimpleNamespace(estimate=estimator, sees=sees)
    else:
        raise InputError(
            "estimator must be a name, the path of a plug-in, a function of a demonstration and a "
            f"random generator, or an object with such a method `estimate`; got {estimator!r}"
        )
    with progress.shown_if_slow():
        return Checked(demonstration, oracle).estimate(
            chosen, stream(seed, "estimator", name, trial)
        )


def beliefs(demonstration: Demonstration, estimate: Estimate, level: float = 0.9) -> Any:
    """A data frame of what the learner believed as it went: `round, feature, mean, low, high`.

    It is approximate, and has the weights that the learner acted on in up to 40 of its rounds.
    Unless something fixes θ's length, it has their direction.
    """
    from irlbench.evaluation.beliefs import beliefs

    return beliefs(demonstration, estimate, level)


def compare_learners(demonstration: Demonstration, prior: PriorSpec = None) -> Any:
    """A data frame of the learners that `auto` tries, the best first.

    Its columns are `learner`, `log_evidence`, `probability`, and the `settings` at the best fit.
    """
    import pandas as pd

    from irlbench.evaluation.learners import learner_table, with_any_learner

    check_prior("prior", prior)
    return pd.DataFrame(learner_table(with_any_learner(demonstration), prior))


def observe(name: str, demonstration: Demonstration, theta: Array, **settings: Any) -> None:
    """A NumPyro statement: this log came from its learner, facing this θ. A model may hold many.

    `settings` replace `noise_sd` and the learner's own. They may be sampled values where the log's
    likelihood allows that; elsewhere it is an `InputError`.

    Under `sample` and `estimate`, the statement is as exact as `bayes` is on that log. Under
    NumPyro's own NUTS or SVI it is a smooth factor, which is approximate.
    """
    from irlbench.inference.averaging import definite
    from irlbench.inference.observe import observe

    if not isinstance(demonstration, Demonstration):
        raise InputError(
            f"the site {name!r} needs a Demonstration, such as a run's `demonstration`; "
            f"got a {type(demonstration).__name__}"
        )
    observe(name, definite(demonstration), theta, **settings)


def sample(
    model: Callable[..., object],
    *args: object,
    seed: int = 0,
    chains: int = 4,
    draws: int = 250,
    max_draws: int = 8000,
    exact_rounds: int = 300,
    checkpoints: int = 128,
    replays: int = 20,
    doubt: bool = True,
    **kwargs: object,
) -> Any:
    """Sample `model(*args, **kwargs)`, with any number of logs, and return it as `to_arviz` would.

    The settings are those of `bayes`. Chains that did not converge are a
    `UserWarning`. A recorded log that rejects its learner, a setting or the prior raises `Mismatch`.
    """
    from irlbench.core.computing import computing
    from irlbench.evaluation.doubt import doubted
    from irlbench.evaluation.groups import model_groups
    from irlbench.inference.arviz_data import as_arviz
    from irlbench.inference.estimates import Budget
    from irlbench.inference.fit import fit

    if not callable(model):
        raise InputError(f"sample needs a NumPyro model, which is a function; got {model!r}")
    effort = Bayes(
        chains, draws, max_draws, exact_rounds=exact_rounds, checkpoints=checkpoints
    ).effort
    check_integer("replays", replays, 0)
    bound, rng = partial(model, *args, **kwargs), stream(seed, "sample")
    remarks = check_model(bound)
    with computing():
        found = fit(bound, Assumptions(), Budget(chains, draws, max_draws), effort, rng)
    found = doubted(found, Assumptions()) if doubt else found
    if found.posterior is not None and any(
        x.demonstration.recorded for x in found.posterior.logs.values()
    ):
        found = judged(found, remarks)
    if found.status == "mismatch":
        raise Mismatch(found.detail)
    for warning in found.warnings:
        warn(warning, stacklevel=2)
    return as_arviz(model_groups(found, replays, rng))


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
