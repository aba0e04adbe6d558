"""Vowpal Wabbit's formats, against what VW itself makes of them."""

import json
import subprocess
import sys

import numpy as np
import pytest

import irlbench
from irlbench import InputError

pytestmark = pytest.mark.quick


def event(offers=({"a": {"x": 1}}, {"a": {"x": 2}}), shared=None, **keys):
    label = {"_label_cost": 1, "_label_probability": 0.5, "_label_Action": 1, "_labelIndex": 0}
    context = {**(shared or {}), "_multi": offers}
    return json.dumps({**label, "a": [1, 2], "c": context, "p": [0.5, 0.5], **keys}) + "\n"


def as_vw_reads(path, pairs):
    """Each offer's values, weight by weight, in VW's audit of a round."""
    flags = ["--dsjson"] * (path.suffix != ".vw") + [x for pair in pairs for x in ("-q", pair)]
    command = [sys.executable, "-m", "vowpalwabbit", "--cb_adf", "--noconstant", "--audit", *flags]
    done = subprocess.run(
        [*command, "-b", "24", "-d", path], capture_output=True, text=True, check=True
    )
    offers = []
    for line in [line for line in done.stdout.splitlines() if line.startswith("\t")][:2]:
        offers.append({})
        for term in line.strip("\t").split("\t"):
            _, index, value, _ = term.rsplit(":", 3)
            offers[-1][index] = offers[-1].get(index, 0) + float(value)
    columns = [[offer.get(index, 0) for offer in offers] for index in offers[0] | offers[1]]
    return sorted(columns)


SHARED = "shared |User age:2\n0:1:0.5 |Action p:3 q:5\n|Action p:7 q:11\n"
SWAPPED = "0:1:0.5 |A a:2 |B b:5\n|B b:7 |A a:3\n"


@pytest.mark.parametrize(
    ("name", "text", "pairs"),
    [
        *(
            ("log.vw", SHARED, pairs)
            for pairs in (["UA"], ["UA", "AU"], ["UA", "UA"], [":A"], ["::"])
        ),
        ("log.vw", SWAPPED, ["::"]),
        ("log.vw", "shared |Age u:2\n0:1:0.5 |Action p:3 p:4\n|Action:2 p:7\n", ["AA"]),
        ("log.vw", "0:1:0.5 | x:2 |a y:3\n| x:5 |a y:7\n", ["::"]),
        ("log.vw", "0:1:0.5 |a new :2 :3\n|a :4 :5\n", []),
        ("log.vw", "0:1:0.5 |a colour:red x x\n|a:3 colour:blue x:2\n", []),
        ("log.dsjson", event([{"_text": "x x y", "j": [{"w": 1}, {"w": 2}]}, {"_text": "y"}]), []),
        (
            "log.dsjson",
            event([{"v": [2, 3], "c": "red", "on": True}, {"v": [5, 7], "on": False}]),
            [],
        ),
        ("log.dsjson", event(shared={"User": {"age": 3}, "day": 2}), ["::"]),
        ("log.dsjson", event().replace('"x": 1', '"x": 1, "x": 4'), []),
    ],
)
def test_features_are_those_that_vw_sees(read_log, tmp_path, name, text, pairs):
    ours = read_log(text, name=name, interactions=pairs).offers.vectors[0]
    np.testing.assert_allclose(sorted(ours.T.tolist()), as_vw_reads(tmp_path / name, pairs))


@pytest.mark.parametrize(
    ("name", "text", "rounds"),
    [
        ("log.dsjson", event() + "[checkpoint]\n" + event(), 2),
        ("log.json", '{"RewardValue":1.0,"EventId":"e0"}\n' + event() * 2, 2),
        ("log.vw", "0:1:0.5 |a x:1\n|a x:2\n\n|a x:1\n|a x:3\n", 1),
    ],
)
def test_lines_that_vw_does_not_learn_from_are_passed_over(read_log, name, text, rounds):
    assert read_log(text, name=name).log.rounds == rounds


def test_events_are_in_the_order_of_their_timestamps(read_log):
    second = event(Timestamp="2024-01-02T00:00:00.1234567Z", _labelIndex=1, a=[2, 1])
    text = second + event(Timestamp="2024-01-01T00:00:00Z")
    assert read_log(text, name="log.dsjson").log.pulled.tolist() == [0, 1]
    assert read_log(text, name="log.dsjson", order="file").log.pulled.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("name", "text", "pairs", "message"),
    [
        ("log.dsjson", event(pdrop=1), [], "line 1.*pdrop"),
        ("log.dsjson", event(shared={"_slots": [{}]}), [], "CCB or slates"),
        ("log.txt", "ccb shared |u a\nccb action |a x\nccb slot 0:0:1 |s\n", [], "CCB or slates"),
        ("log.vw", SHARED, ["ua"], "ua in data.interactions joins no features"),
    ],
)
def test_what_cannot_be_modelled_is_refused(read_log, name, text, pairs, message):
    with pytest.raises(InputError, match=message):
        read_log(text, name=name, interactions=pairs)


@pytest.mark.parametrize("mark", [{"pdrop": 0.9}, {"_skipLearn": True}], ids=["pdrop", "skip"])
def test_events_that_vw_weighs_or_skips_are_followed_as_vw_learns_from_them(mark, tmp_path):
    """Every other event has the mark. Its true rewards then give VW's own choices."""
    from irlbench.core.computing import computing
    from irlbench.learners.parts.memory import Pull, unless_skipped

    rng, lines, rewards = np.random.default_rng(0), [], []
    for number, offers in enumerate(rng.normal(size=(60, 3, 2)).round(2)):
        context = {"_multi": [{"a": {"x": x, "y": y}} for x, y in offers]}
        slot = int(rng.integers(3))
        rewards.append(float(offers[slot] @ [1.0, -0.5] + rng.normal(0, 0.3)))
        label = {"_label_cost": -rewards[-1], "_label_probability": 1 / 3, "_labelIndex": slot}
        label |= {"a": [slot + 1], "p": [1 / 3], "_label_Action": slot + 1}
        label |= mark if number % 2 else {}
        lines.append(json.dumps(label | {"c": context}))
    (tmp_path / "log.dsjson").write_text("\n".join(lines) + "\n")
    flags = "--cb_explore_adf --dsjson --quiet --noconstant -d log.dsjson --invert_hash weights"
    flags += " --min_prediction -9 --max_prediction 9"  # or it clips them to the costs so far
    subprocess.run([sys.executable, "-m", "vowpalwabbit", *flags.split()], cwd=tmp_path, check=True)
    rows = [x.split(":") for x in (tmp_path / "weights").read_text().splitlines() if x[:2] == "a^"]
    theirs = [-float(row[2].split()[0]) for row in sorted(rows)]
    seen = irlbench.read_demonstration(None, tmp_path / "log.dsjson", "vw", intercept=False)
    memory, log = seen.learner.make_memory(), seen.log
    with computing():
        state, ours = memory.start(3, 2)
        for offers, slot, reward, weight in zip(
            log.offers.vectors, log.slots, rewards, log.weights, strict=True
        ):
            residual = reward - offers[slot] @ ours
            learnt = memory.learn(state, Pull(offers[slot], slot, residual**2, 1.0, weight or 1.0))
            state, step = unless_skipped(weight > 0, state, *learnt)
            ours = step.apply(ours, residual)
    np.testing.assert_allclose(ours, theirs, atol=0.01)
