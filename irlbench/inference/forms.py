"""Which form of a searching learner made a log: by what rule and memory, or with what radius?"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from irlbench.core import Assumptions, Demonstration, Effort, Mismatch, Unsupported, progress
from irlbench.core.likelihood import PriorSpec
from irlbench.core.streams import stream
from irlbench.inference.compare import Candidate, compare
from irlbench.inference.plain_model import PlainModel
from irlbench.likelihoods.eliminations.approximation import ImpossiblePhase
from irlbench.likelihoods.eliminations.likelihood import phase_likelihood
from irlbench.samplers.chains import Chains

CHAINS, DRAWS = 4, 150
# The log prior odds against each form of a step-by-step learner but its first.
UNUSUAL = 2.0
Weighed = list[tuple[Demonstration, float]]


def weigh_forms(forms: list[Demonstration], prior: PriorSpec) -> Weighed:
    """Give each possible form with its approximate log evidence, the best first."""
    weigh = _by_eliminations if forms[0].learner.in_phases else _by_decisions
    found = weigh([replace(form, oracle=None) for form in forms], prior)
    return sorted(found, key=lambda pair: -pair[1])


def _by_decisions(forms: list[Demonstration], prior: PriorSpec) -> Weighed:
    """Where the evidences cannot be compared, as with unseen pairs, the forms keep their prior odds."""
    assumed, rng = Assumptions(prior), stream(0, "forms")
    candidates = [Candidate(x, assumed, -UNUSUAL * bool(index)) for index, x in enumerate(forms)]
    fits = []
    with suppress(Unsupported):
        fits = compare(candidates, rng)
    found = [(each.candidate.demonstration, each.log_weight) for each in fits]
    return found or [(each.demonstration, each.log_prior) for each in candidates]


def _by_eliminations(forms: list[Demonstration], prior: PriorSpec) -> Weighed:
    """If none is possible, the refusal names the first phase that no form gets past."""
    possible, impossible, undecided = [], [], []
    for form in forms:
        model = PlainModel.of(form, Assumptions(prior))
        try:
            likelihood = phase_likelihood(model.demonstration, model.near(), Effort())
            rng = stream(0, "forms")
            problem = model.pose(likelihood, CHAINS, rng, 1.0)._replace(trajectories=1)
            possible.append((form, Chains(problem, rng)))
        except ImpossiblePhase as error:
            impossible.append(error)
        except Unsupported as error:
            undecided.append(error)
    if not possible and not impossible:
        raise undecided[0]
    if not possible:
        reason = max(impossible, key=lambda error: error.phase)
        untried = f" ({undecided[0]})" if undecided else ""
        raise Mismatch(f"{reason}, under any rule and memory that were tried{untried}")
    if len(possible) == 1:
        return [(possible[0][0], np.nan)]
    weighed = []
    for number, (form, chains) in enumerate(possible, 1):
        progress.report(f"weighing rules and memories: {number} of {len(possible)}")
        chains.warm_up()
        weighed.append((form, chains.log_evidence(DRAWS)))
    return weighed
