"""What each column of a file is taken for, and when that is refused as in doubt."""

import numpy as np
import pandas as pd
import pytest

from irlbench import InputError

pytestmark = pytest.mark.quick
ROUNDS, WIDTH = 60, 4
FEATURES = ("price", "rating")


@pytest.fixture
def offers():
    rng, size = np.random.default_rng(0), ROUNDS * WIDTH
    log = pd.DataFrame({"round": np.arange(size) // WIDTH + 1, "arm": list("abcd") * ROUNDS})
    log[list(FEATURES)] = rng.normal(size=(size, 2)).round(2)
    log.attrs["utility"] = (log["price"] - log["rating"] + rng.gumbel(size=size)).tolist()
    ranks = pd.Series(log.attrs["utility"]).groupby(log["round"]).rank(ascending=False)
    return log.assign(chosen=(ranks == 1).astype(int))


def noise(seed=1):
    return np.random.default_rng(seed).random(ROUNDS * WIDTH).round(3)


def why(seen, column):
    return seen.reading.set_index("column").loc[column, "why"]


@pytest.mark.parametrize(
    "name",
    [
        *("cost", "clicks", "rewards_member", "leader", "pulls", "loss", "phase"),
        *("score", "probability", "rank", "position", "modelScore", "UCB"),
        *("display_position", "choice_probability", "ctr_pred", "q_value", "avail"),
    ],
)
def test_a_column_whose_name_leaves_doubt_is_refused_until_it_is_named(read_log, offers, name):
    log = offers.assign(**{name: noise()})
    with pytest.raises(InputError, match=rf"{name} is named like.*data.features=\[price,rating\]"):
        read_log(log)
    named = read_log(log, features=[*FEATURES, name])
    assert named.offers.vectors[..., 2].ravel().tolist() == noise().tolist()


@pytest.mark.parametrize(
    "name", ["review_score", "fuel_cost", "time", "paid", "user_age", "c0", "level_2", "id1"]
)
def test_an_ordinary_feature_needs_no_key(read_log, offers, name):
    assert read_log(offers.assign(**{name: noise()})).features == (*FEATURES, name)


@pytest.mark.parametrize(("name", "sign", "blur"), [("v", 1, 0), ("v", -1, 0), ("my_score", 1, 1)])
def test_the_learners_own_score_is_refused_under_any_name(read_log, offers, name, sign, blur):
    score = sign * np.array(offers.attrs["utility"]) + blur * noise()
    with pytest.raises(InputError, match=rf"{name} .*score.*data.features"):
        read_log(offers.assign(**{name: score}))


def test_a_rare_outcome_is_refused(read_log, offers):
    with pytest.raises(InputError, match="purchased is 0 on every row that was not chosen"):
        read_log(offers.assign(purchased=offers["chosen"] * (offers["round"] % 25 == 0)))


@pytest.mark.parametrize(
    ("name", "make", "reason"),
    [
        ("click", lambda x: x["chosen"] * (x["round"] % 2), "outcome"),
        ("dwell", lambda x: x["price"].where(x["chosen"] == 1), "only chosen"),
        ("is_clicked", lambda x: x["round"] % 2, "same for all"),
        ("expected_reward", lambda x: noise(), "rewards are never used"),
        ("item_id", lambda x: (1000 * noise()).round(), "an id"),
        ("item_no", lambda x: x.index % 4, "an id"),
        ("index", lambda x: x.index, "numbers the rows"),
        ("X", lambda x: x.index + 1, "numbers the rows"),
        ("userId", lambda x: x["round"] % 7, "an id"),
        ("Unnamed: 0", lambda x: x.index, "numbers the rows"),
        ("phase", lambda x: "live", "text"),
        ("phase", lambda x: x["round"] // 30, "same for all"),
        ("day", lambda x: "14.03.2024", "text"),
        ("note", lambda x: None, "no values"),
    ],
)
def test_what_is_left_out_is_shown_with_its_reason(read_log, offers, name, make, reason):
    seen = read_log(offers.assign(**{name: make}))
    assert seen.features == FEATURES and seen.log.rounds == ROUNDS and reason in why(seen, name)
    assert seen.reading["column"].tolist() == [*offers, name]
    uses = ["round", "arm", "feature", "feature", "chosen", "left out"]
    assert seen.reading["taken_for"].tolist() == uses


def test_two_columns_of_one_name_are_refused(read_log, offers):
    with pytest.raises(InputError, match="two columns named 'price'"):
        read_log(pd.concat([offers, offers["price"]], axis=1))


def test_offers_that_were_not_available_are_dropped_once_that_column_is_named(read_log, offers):
    there = (offers["chosen"] == 1) | (noise() < 0.6)
    log = offers.assign(avail=there.astype(int))
    with pytest.raises(InputError, match=r"avail .*data.columns.available"):
        read_log(log)
    log.loc[~there, "price"] = None
    seen = read_log(log, columns={"available": "avail"})
    assert (seen.offers.vectors == read_log(offers[there]).offers.vectors).all()
    with pytest.raises(InputError, match="a chosen offer must be available"):
        read_log(offers.assign(available=1 - offers["chosen"]))


def test_a_log_of_chosen_offers_alone_is_refused(read_log, offers):
    chosen = offers[offers["chosen"] == 1]
    with pytest.raises(InputError, match=r"no round shows a choice.*data.columns.chosen=null"):
        read_log(chosen)
    assert read_log(chosen, columns={"chosen": None}).has_plain_arms


def test_a_blank_is_not_chosen(read_log, offers):
    blank = offers.assign(chosen=offers["chosen"].replace(0, None))
    assert (read_log(blank).log.pulled == read_log(offers).log.pulled).all()


def test_a_feature_that_starts_late_is_refused_at_its_first_blank(read_log):
    rows = np.arange(4400)
    log = pd.DataFrame({"round": rows // 2, "arm": rows % 2, "chosen": rows % 2, "price": rows % 7})
    with pytest.raises(InputError, match="line 2: the feature promo is missing"):
        read_log(log.assign(promo=np.where(rows > 4000, rows % 5, np.nan)))


def test_a_column_called_phase_leaves_the_order_alone(read_log):
    log = "arm,age,timestamp,phase\nb,1,2024-01-02,live\na,2,2024-01-01,live\n"
    assert read_log(log, context=["age"]).log.pulled.tolist() == [0, 1]


def test_a_category_alone_is_a_context(read_log):
    log = "arm,city\na,Oslo\nb,Rome\n"
    alone, both = (read_log(log, categories=["city"], context=x) for x in ([], ["city"]))
    assert alone.features == both.features and alone.features[0] == "a:city=Oslo"


@pytest.mark.parametrize("key", [{"features": ["age"]}, {"interactions": ["UA"]}])
def test_a_key_that_would_do_nothing_is_refused(read_log, key):
    with pytest.raises(InputError, match=f"data.{next(iter(key))}"):
        read_log("arm,age\na,1\nb,2\n", **key)


@pytest.mark.parametrize("cell", ["18_24", "Oslo"])
def test_a_context_of_text_points_to_categories(read_log, cell):
    with pytest.raises(InputError, match=rf"line 2.*age.*data.categories.*{cell}"):
        read_log(f"arm,age\na,{cell}\nb,25_34\n", context=["age"])


@pytest.mark.parametrize("cell", ["NA", "NaN", "None", "null", ".", "#N/A", "undefined"])
def test_a_missing_value_is_no_arm_unless_it_is_listed(read_log, cell):
    log = f"arm\n1\n{cell}\n2\n{cell}\n"
    with pytest.raises(InputError, match=r"line 3.*missing value.*data.arms"):
        read_log(log)
    assert read_log(log, f"arm\n1\n2\n{cell}\n").log.pulled.tolist() == [0, 2, 1, 2]


@pytest.mark.parametrize(
    ("log", "line"),
    [
        ("round,arm\n1,a\n2,b\narm,round\na,3\n", 4),
        ("arm,round\na,1\nb,2\na,3\n(3 rows)\n", 5),
        ("arm\na\nb\na\nExported by the server\n", 5),
        ("arm,seconds\nChoice,Time\na,0.3\nb,0.4\n", 2),
        ("arm\nChoice\n1\n2\n1\n", 2),
        ("arm\na\nTotal\nb\nTotal\na\n", 3),
        ("arm\n1\n2\n1.0\n", 4),
        ("arm\n1.23457E+11\n7\n1.23457E+11\n", 2),
        ("arm,group\na,1\nb,1.0\n", 3),
    ],
)
def test_a_stray_row_or_a_damaged_id_is_refused_with_its_line(read_log, log, line):
    with pytest.raises(InputError, match=f"line {line}:"):
        read_log(log)


def test_a_column_called_arm_does_not_replace_the_named_ids(read_log):
    arms = "item,arm,x\n1,3,0.5\n2,1,0.2\n3,2,0.9\n"
    seen = read_log("item\n1\n2\n", arms, columns={"arm": "item"})
    assert seen.arms.ids == ("1", "2", "3") and seen.arms.vectors.tolist() == [[0.5], [0.2], [0.9]]


def test_a_list_of_ids_adds_the_arm_that_was_never_pulled(read_log):
    seen = read_log("arm\nred\nblue\n", "arm\nred\nblue\nnever\n", learner="linucb")
    assert seen.has_plain_arms and seen.features == ("red", "blue", "never")
    assert "noise_sd" in seen.unknown


@pytest.mark.parametrize("first", ["control", "New York"])
def test_an_arm_may_be_pulled_once_at_the_start(read_log, first):
    assert len(read_log(f"arm\n{first}\n1\n2\n1\n2\n").arms) == 3


def test_a_databases_lists_and_flags_are_features(read_log):
    arms = 'arm,v,new\na,"{0.5,1}",t\nb,"{2,3}",f\n'
    assert read_log("arm\na\n", arms).arms.vectors.tolist() == [[0.5, 1, 1], [2, 3, 0]]
