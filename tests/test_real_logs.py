"""The shapes of real systems' logs, and all that can be wrong with them."""

import gzip
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import irlbench
from irlbench import InputError, Layout
from irlbench.io.demonstrations import write_files

CONTEXT = "round,arm,age,city,reward\n1,B,0.5,Oslo,x\n2,A,-1,Rome,x\n3,B,2,Rome,x\n"
OFFERS = "round,arm,chosen,price,size,cost\n1,a,0,1,2,x\n1,b,1,3,4,x\n2,c,1,5,6,x\n2,a,0,1,2,x\n2,b,0,3,5,x\n"
VECTORS = [[[1, 2], [3, 4], [0, 0]], [[5, 6], [1, 2], [3, 5]]]
VW = """|a price:1 size:2
0:?:0.5 |a price:3 size:4

0:?:0.8 'c|a price:5 size:6
|a:2 price:.5 size
|a price:3 size:5
"""
AGE = Layout(context=["age"])


def dsjson(**changes):
    events = [
        {"a": [2, 1], "p": [0.5, 0.5], "c": {"_multi": VECTORS[0][:2]}},
        {"a": [1, 3, 2], "p": [0.8, 0.15, 0.05], "c": {"_multi": VECTORS[1]}},
    ]
    for event in events:
        event["c"]["_multi"] = [
            {"a": {"price": x, "size": y}, "_id": 7} for x, y in event["c"]["_multi"]
        ]
    return f"{json.dumps(events[0])}\n{json.dumps(events[1] | changes)}\n"


@pytest.fixture
def read(tmp_path):
    def read(text, layout=None, name="log.csv", learner="softmax", arms=None, **settings):
        content = text.encode() if isinstance(text, str) else text
        (tmp_path / name).write_bytes(content)
        return irlbench.read_demonstration(
            arms, tmp_path / name, learner, layout=layout, **settings
        )

    return read


def test_a_context_gives_each_arm_its_own_features(read):
    seen = read(CONTEXT, Layout(context=["age"], categories=["city"]), intercept=True)
    assert seen.features[:5] == ("A:age", "A:city=Oslo", "A:city=Rome", "A:intercept", "B:age")
    assert seen.offers.vectors[1].tolist() == [[-1, 0, 1, 1, 0, 0, 0, 0], [0, 0, 0, 0, -1, 0, 1, 1]]
    assert seen.log.pulled.tolist() == [1, 0, 1] and [*seen.unknown] == ["noise_sd", "temperature"]
    listed = read(CONTEXT, AGE, arms=pd.DataFrame({"arm": ["A", "B", "never"]}))
    assert listed.features == ("A:age", "B:age", "never:age")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.csv", OFFERS),
        (
            "log.csv",
            "Offers\n\n" + OFFERS.replace(",", ";").replace(";5;", ";5,0;").replace("\n", "\r\n"),
        ),
        ("log.csv", "\n".join(OFFERS.splitlines()[line] for line in (0, 3, 1, 4, 2, 5))),
        ("log.vw", VW),
        ("log.txt", "\ufeff" + VW.replace("\n", "\r\n")),
        ("log.dsjson", dsjson()),
        ("log.json.gz", gzip.compress(dsjson().encode())),
    ],
    ids=["clean", "spreadsheet", "interleaved", "vw", "vw from windows", "dsjson", "compressed"],
)
def test_offers_read_alike_in_every_form(read, name, text):
    seen = read(text, name=name)
    assert seen.features == ("price", "size") and seen.offers.vectors.tolist() == VECTORS
    assert seen.log.slots.tolist() == [1, 0] and seen.caveats == ()
    if name != "log.csv":
        assert seen.log.propensities.tolist() == [0.5, 0.8]
    if "json" in name:
        assert seen.offers.chances[1].tolist() == [0.8, 0.05, 0.15]


def test_offers_may_take_their_features_from_the_arms(read):
    arms = pd.DataFrame({"arm": ["a", "b", "c"], "cost": [7, 8, 9]})
    seen = read(OFFERS, arms=arms, learner="linucb")
    assert seen.offers.vectors[..., 0].tolist() == [[7, 8, 0], [9, 7, 8]]
    assert set(seen.unknown) == {"noise_sd", "alpha"} and "price, size" in seen.caveats[0]


def test_shared_features_interact_when_asked_and_are_flagged_when_not(read):
    text = "shared |User age:2\n0:0:0.5 |Action x:3\n|Action x:4\n"
    assert "data.interactions" in read(text, name="log.vw").caveats[0]
    seen = read(text, Layout(interactions=["UA"]), name="log.vw")
    assert seen.features == ("age", "x", "age*x") and seen.offers.vectors[0].tolist() == [
        [2, 3, 6],
        [2, 4, 8],
    ]


def test_bare_pulls_give_each_arm_a_mean_and_groups_share_the_arms():
    log = pd.DataFrame({"arm": ["10", "9", "9"], "group": ["u", "v", "u"], "timestamp": [3, 2, 1]})
    groups = irlbench.read_demonstrations(None, log, "ucb1")
    assert groups["v"].features == ("9", "10") and groups["v"].has_plain_arms
    assert groups["u"].log.pulled.tolist() == [0, 1] and len(groups["u"].peers) == 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (OFFERS.replace("1,b,1", "1,b,0"), {}, "line 2: round 1 has no chosen offer"),
        (OFFERS.replace("2,b,0", "2,b,1"), {}, "line 6: round 2 has a second chosen offer"),
        (OFFERS.replace("2,b,0", "2,a,0"), {}, "line 6: round 2 offers 'a' twice"),
        (OFFERS.replace(",5,6", ",,6"), {}, "line 4: the feature price is missing"),
        (OFFERS.replace("round", "turn"), {}, "needs a column `round`"),
        (OFFERS, {"learner": "lingape"}, "a column `chosen`"),
        (OFFERS, {"layout": Layout(features=["price", "cost"])}, "cost must be a finite"),
        (CONTEXT.replace("-1", "inf"), {"layout": AGE}, "line 3: the feature age must be a finite"),
        (CONTEXT.replace("A", "B"), {"layout": AGE}, "never pulled"),
        (CONTEXT, {"learner": "phased_elimination"}, "demonstrator=auto"),
        (
            CONTEXT,
            {"learner": "linucb", "alpha": "unknwn"},
            "must be a number, `unknown`, or a prior",
        ),
        ("arm,propensity\nA,0.5\nB,0\n", {}, "line 3: a pull's propensity"),
        (
            "arm,a,b,c,d,e,f\n" + "".join(f"{n},1,2,3,4,5,6\n" for n in range(170)),
            {"layout": Layout(context=list("abcdef"))},
            "1020 entries",
        ),
        (VW.replace("size:6", "size:6x"), {"name": "log.vw"}, "line 4: the feature size"),
        (VW.split("0:?")[0], {"name": "log.vw"}, "no round with features and a label"),
        (VW.replace("\n\n", "\n"), {"name": "log.vw"}, "line 3: this round has a second chosen"),
        (VW.replace("0:?:0.8", "0.8"), {"name": "log.vw"}, "line 4: a label must be"),
        (VW + "price:1\n", {"name": "log.vw"}, "line 7: it has no |"),
        (dsjson()[:-9], {"name": "log.dsjson"}, "line 2: it is not JSON"),
        (dsjson(a=[1, 4, 2]), {"name": "log.dsjson"}, "line 2: `a` must list"),
        (dsjson(_labelIndex=2), {"name": "log.dsjson"}, "line 2: it has two chosen offers"),
    ],
)
def test_bad_input_is_refused_with_its_line(read, text, options, message):
    with pytest.raises(InputError) as refusal:
        read(text, **options)
    assert message in str(refusal.value)


def test_arms_that_never_change_have_a_lower_limit_on_their_features():
    with pytest.raises(InputError, match="65 features, and arms that never change"):
        irlbench.read_demonstration(np.ones((2, 65)), [0, 1], "softmax")


def test_what_may_be_missing_from_a_log_is_a_warning_on_every_estimate(read):
    forgotten = irlbench.estimate(read(CONTEXT), "logit")
    assert len(forgotten.warnings) == 1 and "columns age hold numbers" in forgotten.warnings[0]
    tolerated = read(CONTEXT.replace("3,B", "9,B"), replace(AGE, repair=True))
    assert "lacks rounds, the first of them before line 4" in tolerated.caveats[0]


@pytest.mark.parametrize("spelling", ["NEWS", "news.", "ｎｅｗｓ"])
def test_a_second_spelling_of_an_arm_is_refused(spelling):
    log = pd.DataFrame({"arm": ["news", "sport", spelling, "news"], "age": [1, 2, 3, 4]})
    with pytest.raises(InputError, match=f"row 3.*{spelling}.*two arms.*data.arms"):
        irlbench.read_demonstration(None, log, "softmax", layout=AGE)
    listed = log[["arm"]].drop_duplicates()
    assert not irlbench.read_demonstration(listed, log, "softmax", layout=AGE).caveats


def test_a_column_that_only_chosen_offers_have_is_not_a_feature():
    log = pd.DataFrame({"round": np.arange(40) // 2, "arm": [0, 1] * 20, "chosen": [0, 1] * 20})
    with pytest.raises(InputError, match="revenue is 0 on every row that was not chosen"):
        irlbench.read_demonstration(
            None, log.assign(x=range(40), revenue=3 * log["chosen"]), "auto"
        )


@pytest.mark.parametrize(
    ("first", "status", "reason"),
    [(0.25, "unsupported", "uniform pick"), (0.1, "mismatch", "sample of the traffic")],
)
def test_propensities_can_show_at_once_that_nothing_is_to_be_learnt(first, status, reason):
    log = pd.DataFrame({"arm": np.arange(40) % 4, "propensity_score": [first] + [0.25] * 39})
    for learner in ("auto", "beta_ts"):
        found = irlbench.estimate(irlbench.read_demonstration(None, log, learner))
        assert found.status == status and reason in found.detail


@pytest.mark.parametrize("instance", ["contextual", "per_arm"])
def test_a_kept_log_reads_back(instance, tmp_path):
    seen = irlbench.demonstrate(
        irlbench.make_instance(instance, d=2, n_arms=3), "softmax", horizon=30
    ).demonstration
    seen = replace(seen, log=replace(seen.log, propensities=np.linspace(0.1, 1, 30)))
    write_files(tmp_path, seen)
    read = irlbench.read_demonstration(
        None, tmp_path / "log.csv", "softmax", layout=Layout(context=seen.offers.context)
    )
    assert read.features == seen.features and (read.offers.vectors == seen.offers.vectors).all()
    assert (read.log.pulled == seen.log.pulled).all() and (
        read.log.propensities == seen.log.propensities
    ).all()
    assert irlbench.estimate(read, "best_arm").status == "unsupported"
