"""The names at the top of the package."""

from irlbench.api import (
    beliefs,
    compare_learners,
    demonstrate,
    estimate,
    estimate_groups,
    make_instance,
    observe,
    read_demonstration,
    read_demonstrations,
    sample,
    to_arviz,
)
from irlbench.contract import check_plugin
from irlbench.core import (
    Arms,
    Demonstration,
    Estimate,
    Estimator,
    InputError,
    Learner,
    Mismatch,
    Offers,
    Oracle,
    PhaseLog,
    Posterior,
    StepLog,
    Unsupported,
)
from irlbench.evaluation.answers import Answers, answers
from irlbench.evaluation.directions import Directions, directions
from irlbench.evaluation.model_check import check_fit
from irlbench.evaluation.scores import relative_error
from irlbench.io.layout import Layout
from irlbench.plots import figures, plot_estimates, plot_sweep, sweep_table, tables
from irlbench.simulation.instances import Instance
from irlbench.simulation.run import Run
from irlbench.stored import load, replay

__all__ = [
    "Answers",
    "Arms",
    "Demonstration",
    "Directions",
    "Estimate",
    "Estimator",
    "InputError",
    "Instance",
    "Layout",
    "Learner",
    "Mismatch",
    "Offers",
    "Oracle",
    "PhaseLog",
    "Posterior",
    "Run",
    "StepLog",
    "Unsupported",
    "answers",
    "beliefs",
    "check_fit",
    "check_plugin",
    "compare_learners",
    "demonstrate",
    "directions",
    "estimate",
    "estimate_groups",
    "figures",
    "load",
    "make_instance",
    "observe",
    "plot_estimates",
    "plot_sweep",
    "read_demonstration",
    "read_demonstrations",
    "relative_error",
    "replay",
    "sample",
    "sweep_table",
    "tables",
    "to_arviz",
]
