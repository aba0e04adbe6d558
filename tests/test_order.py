"""What orders a log's rows. Each log here has the arms a, b and c, pulled in that order."""

import pandas as pd
import pytest

import irlbench
from irlbench import InputError

pytestmark = pytest.mark.quick


def log_of(arms="abc", **columns):
    return pd.DataFrame({"arm": list(arms), **columns})


def pulls(seen):
    return "".join(seen.arms.ids[row] for row in seen.log.pulled)


@pytest.mark.parametrize("rows", [[0, 1, 2], [2, 1, 0], [2, 0, 1]])
@pytest.mark.parametrize("arms", [None, "arm,x\na,1\nb,2\nc,3\n"])
@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("round", [0, 1, 2]),
        ("round", ["1.0", "2.0", "3.0"]),
        ("round", ["#1", "#2", "#3"]),
        ("round", [20240130, 20240131, 20240201]),
        ("round", ["2024-01", "2024-02", "2024-03"]),
        ("round", [2**64 + 1, 2**64 + 2, 2**64 + 3]),
        ("timestamp", ["900", "1,200", "2,500"]),
        ("timestamp", ["1/30/24 9:00", "1/30/24 10:00", "2/1/24 8:00"]),
        ("timestamp", [f"2024-04-20 23:10:0{x}" for x in (3, 5, 9)]),
        ("round", ["trial-1", "trial-2", "trial-3"]),
        ("round", ["2024-01-30", "2024-01-31", "2024-02-01"]),
        ("round", [2**60 + 1, 2**60 + 2, 2**60 + 3]),
        ("timestamp", [2**60 + 1, 2**60 + 2, 2**60 + 3]),
        (
            "timestamp",
            [
                f"Sun Nov 03 2024 {x}"
                for x in ("01:30:00 GMT-0400", "01:10:00 GMT-0500", "02:10:00 GMT-0500")
            ],
        ),
        ("timestamp", ["3/13/2024 12:59 AM", "3/13/2024 12:01 PM", "3/13/2024 1:00 PM"]),
        ("timestamp", [f"2024-11-03 01:{x} UTC" for x in ("30:00.12", "31:00", "40:00.5")]),
        ("timestamp", ["01/02/2024 08:00", "01/02/2024 09:00", "01/02/2024 10:00"]),
    ],
)
def test_rows_are_put_in_order(read_log, column, values, arms, rows):
    seen = read_log(log_of(**{column: values}).iloc[rows], arms)
    assert pulls(seen) == "abc" and column in " ".join(seen.reading.attrs["notes"])


def test_rounds_with_grouped_digits_are_numbers(read_log):
    log = log_of("ab" * 600, round=[f"{number:,}" for number in range(1, 1201)])
    assert pulls(read_log(log[::-1])) == "ab" * 600


@pytest.mark.parametrize(
    ("arms", "columns"),
    [
        ("abcabc", {"round": [1, 2, 3, 1, 2, 3]}),
        ("abcabc", {"timestamp": [0.5, 1.7, 3.2, 0.4, 1.9, 3.0]}),
        ("abc", {"timestamp": ["2024-01-01", "1970-01-01", "2024-01-02"]}),
        ("abc", {"timestamp": [1700000000, 1700000005000, 1700000009000]}),
        ("abc", {"served": ["2024-01-03", "2024-01-02", "2024-01-01"], "round": list("xyz")}),
        ("abcd", {"trial_index": [1, 3, 2, 4]}),
        ("abc", {"round": [925358, 17, 40211]}),
        ("abc", {"timestamp": [1700000000000, 1700000005, 1700000009000]}),
        ("abc", {"timestamp": ["2024-01-02 10:00+02:00", "2024-01-02 09:30", "2024-01-02 10:30"]}),
        ("abc", {"timestamp": ["23:58:00", "23:59:00", "00:01:00"]}),
        ("abc", {"timestamp": ["soon", "later", "last"]}),
        ("abc", {"timestamp": [1, 3, 2], "round": [1, 2, 3]}),
        ("abc", {"timestamp": [f"2024-06-04 01:{x}" for x in (10, 50, 20)]}),
        ("abc", {"date": ["2024-01-03", "2024-01-02", "2024-01-01"]}),
        ("abc", {"trial": [3, 2, 1]}),
    ],
)
def test_an_order_in_doubt_is_refused_until_it_is_stated(read_log, arms, columns):
    with pytest.raises(InputError, match=r"data\.order=file"):
        read_log(log_of(arms, **columns))
    assert pulls(read_log(log_of(arms, **columns), order="file")) == arms


def test_any_column_can_order_the_rows(read_log):
    log = log_of("cab", step=[30, 4, 10], timestamp=[1, 2, 3])
    assert pulls(read_log(log, order="step")) == "abc"
    with pytest.raises(InputError, match="no column 'stp'"):
        read_log(log, order="stp")


def test_equal_times_in_a_file_with_its_newest_rows_first_are_in_doubt(read_log):
    log = log_of("cba", timestamp=["2024-01-02", "2024-01-01", "2024-01-01"])
    with pytest.raises(InputError, match=r"newest rows first.*`round`"):
        read_log(log)
    assert pulls(read_log(log.assign(round=[3, 2, 1]))) == "abc"


@pytest.mark.parametrize("order", [None, "file", "round"])
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"round": [10, 20, 30]}, "line 2: rounds are missing before round 10"),
        ({"round": [501, 502, 503]}, "line 2: rounds are missing"),
        ({"round": [1.0, 2.0, 4.0]}, "line 4: rounds are missing"),
        ({"round": [1, "NA", 3]}, "line 3: the round is missing"),
        ({"round": [1, 2, 2]}, "line 4: round 2 comes twice"),
        ({"round": [1, 1, 3], "group": list("xyy")}, "line 4: rounds are missing"),
    ],
)
def test_rounds_that_are_missing_or_come_twice_are_refused(read_log, columns, message, order):
    with pytest.raises(InputError, match=message):
        read_log(log_of(**columns), order=order)


def test_numbers_that_count_no_rounds_can_be_named_as_times(read_log):
    assert (
        pulls(read_log(log_of("bca", round=[20, 35, 7]), columns={"timestamp": "round"})) == "abc"
    )


@pytest.mark.parametrize("rounds", [[1, 1, 2, 2], [1, 2, 3, 4]])
def test_groups_may_have_their_own_counts_or_share_one(read_log, rounds):
    found = read_log(log_of("abca", round=rounds, group=list("xyxy")))
    assert {name: pulls(seen) for name, seen in found.items()} == {"x": "ac", "y": "ba"}


def test_an_index_that_counts_is_a_column_of_parquet_too(tmp_path):
    log = pd.DataFrame({"arm": [2, 1, 0]}, pd.RangeIndex(3, 0, -1, name="round"))
    arms = pd.DataFrame({"x": [0.5, 1, 2]}, pd.RangeIndex(3, name="arm"))
    log.to_parquet(tmp_path / "log.parquet")
    arms.to_parquet(tmp_path / "arms.parquet")
    for files in ((arms, log), (tmp_path / "arms.parquet", tmp_path / "log.parquet")):
        assert pulls(irlbench.read_demonstration(*files, "linucb")) == "012"


def test_a_swapped_pair_does_not_hide_gaps(read_log):
    with pytest.raises(InputError, match="missing before round 50"):
        read_log(log_of("abcabc", round=[1, 2, 4, 3, 50, 90]), order="file")


def test_a_date_and_a_time_in_two_columns_leave_no_doubt(read_log):
    log = log_of(
        "abcabc", date=["2024-01-01"] * 3 + ["2024-01-02"] * 3, time=["08:00", "12:00", "20:00"] * 2
    )
    assert pulls(read_log(log)) == "abcabc"


@pytest.mark.parametrize("order", ["file", "timestamp"])
def test_offers_may_count_their_rounds_anew(read_log, order):
    rounds = [number for number in (1, 2, 3, 1, 2, 3) for _ in "ab"]
    log = log_of("ab" * 6, round=rounds, chosen=[1, 0] * 3 + [0, 1] * 3, x=[3, 1, 2, 5] * 3)
    with pytest.raises(InputError, match=r"starts anew.*data\.order=file"):
        read_log(log)
    assert pulls(read_log(log.assign(timestamp=range(12)), order=order)) == "aaabbb"
