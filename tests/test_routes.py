"""`plan` picks the routes, `fit` says which answered, and `compare` weighs like with like."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import irlbench
from irlbench.core import Assumptions, Effort
from irlbench.core.computing import computing
from irlbench.inference.compare import Candidate, compare, probabilities
from irlbench.inference.plan import plan

FIXED = irlbench.make_instance(d=2, n_arms=6)
PLAIN = irlbench.make_instance("plain", n_arms=3)
OFFERS = irlbench.make_instance("contextual", d=2, n_arms=3)


def log_of(instance, learner, **settings):
    return irlbench.demonstrate(instance, learner, **settings).demonstration


@pytest.mark.parametrize(
    ("instance", "learner", "settings", "routes"),
    [
        (FIXED, "phased_elimination", {"phases": 2}, "exact abc"),
        (FIXED, "linucb", {"horizon": 50}, "exact checkpoints abc"),
        (FIXED, "linucb", {"horizon": 400}, "checkpoints abc"),
        (FIXED, "epsilon_greedy", {"horizon": 50, "explore": 0}, "exact checkpoints abc"),
        (FIXED, "epsilon_greedy", {"horizon": 50}, "ep abc"),
        (FIXED, "lints", {"horizon": 50}, "exact abc"),
        (FIXED, "lints", {"horizon": 400}, "ep abc"),
        (FIXED, "lingape", {"horizon": 50, "view": "actions"}, "pairs pairs abc"),
        (FIXED, "xy_static", {"horizon": 50}, "abc"),
        (PLAIN, "ucb1", {"horizon": 300, "noise_sd": "unknown"}, "ep exact checkpoints abc"),
        (OFFERS, "linucb", {"horizon": 50}, "ep"),
    ],
)
def test_the_plan_follows_from_the_parts_and_the_log(instance, learner, settings, routes):
    attempts = plan(log_of(instance, learner, **settings), Effort())
    assert " ".join(each.route for each in attempts) == routes
    assert all(each.reason for each in attempts)


def test_a_route_can_be_forced_or_says_why_not(cli):
    seen = log_of(FIXED, "linucb", horizon=12)
    for route in ("exact", "ep", "abc"):
        found = irlbench.estimate(seen, route=route)
        assert (found.status, found.route, found.approximate) == ("ok", route, route != "exact")
    refused = irlbench.estimate(log_of(OFFERS, "linucb", horizon=12), route="exact")
    assert refused.status == "unsupported" and "can take the routes ep, since" in refused.detail
    with pytest.raises(irlbench.InputError, match=r"bayes\.route"):
        irlbench.estimate(seen, route="quick")
    words = "demonstrator=softmax", "instance=contextual", "d=2", "demonstrator.horizon=30"
    results = cli(*words, "trials=1", "keep=0", "compare=[logit]", "estimator.route=ep")
    assert results.set_index("estimator")["route"].dropna().to_dict() == {"bayes": "ep"}


def test_candidates_are_weighed_only_on_the_same_rounds():
    seen, rng = log_of(OFFERS, "softmax", horizon=300), np.random.default_rng(0)
    candidates = [
        Candidate(seen.with_settings({"temperature": x}), Assumptions()) for x in (0.1, 3)
    ]
    skipping = Candidate(seen.with_settings({"forced": 100}), Assumptions())
    with computing():
        assert probabilities(compare(candidates, rng))[0] > 0.99
        with pytest.raises(irlbench.Unsupported, match="over 200 and 300 rounds"):
            compare([*candidates, skipping], rng)


def test_a_caveat_keeps_its_code():
    seen = log_of(irlbench.Instance(FIXED.arms, [9.0, -7]), "softmax", temperature=3, horizon=2000)
    found = pickle.loads(pickle.dumps(irlbench.estimate(seen)))
    assert found.caveats == ("prior_conflict",) and "tail of the prior" in found.warnings[0]
    assert replace(found, warnings=("a plug-in's own",)).caveats == ("other",)


def test_a_theta_of_more_entries_than_fixed_arms_may_have_is_inverted():
    instance = irlbench.make_instance("per_arm", d=20, n_arms=5)
    run = irlbench.demonstrate(instance, "linucb", alpha=1.0, horizon=600, batch=50)
    found = irlbench.estimate(run.demonstration)
    low, high = found.interval()
    assert found.status == "ok" and np.mean((low < instance.theta) & (instance.theta < high)) > 0.8
    assert irlbench.relative_error(found.theta, instance.theta) < 0.7
