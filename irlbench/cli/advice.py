"""The commands to try after a user's log has failed its check."""

import shlex

from irlbench.core import Assumptions
from irlbench.evaluation.model_check import next_steps
from irlbench.running.jobs import Data
from irlbench.running.manifest import Plan
from irlbench.store.results import Results


def next_commands(plan: Plan, results: Results) -> list[str]:
    """Each is the command just run with one choice changed, and says when it is worth a try."""
    job, studied = plan.jobs[0], results.table[results.table["method"].isin(results.studied)]
    if not isinstance(job.cell.source, Data) or not (studied["status"] == "mismatch").any():
        return []
    tolerant = Assumptions.of(job.estimators[0].build()).tolerates_errors
    retry = next((x["retry"] for x in results.records_of(studied) if "retry" in x), ())
    steps = next_steps(job.cell.demonstrator.build(), tolerant, retry)
    if job.cell.noise_sd in (None, "unknown"):
        steps.pop("noise_sd=unknown", None)
    commands = []
    for step, when in steps.items():
        keys = [word.partition("=")[0] for word in step.split()]
        # The folder holds the results of the settings that failed.
        replaced = (
            *(key + end for key in keys for end in "=."),
            "hydra.run.dir=",
            "hydra.sweep.dir=",
        )
        kept = [word for word in plan.arguments if not word.lstrip("+").startswith(replaced)]
        commands.append(f"If {when}:\n  python -m irlbench {shlex.join([*kept, *step.split()])}")
    return commands
