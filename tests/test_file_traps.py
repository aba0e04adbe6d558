"""Files that are easy to misread, and the formats other than CSV."""

import json
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest

import irlbench
from irlbench import InputError, Layout
from irlbench.io import delimited

pytestmark = pytest.mark.quick
ROWS = [{"arm": arm, "timestamp": f"2024-05-0{day} 10:00"} for arm, day in ((2, 3), (0, 1), (1, 2))]


def steps(arms, log, **layout):
    return irlbench.read_demonstration(arms, log, "linucb", layout=Layout(**layout))


@pytest.fixture
def saved(tmp_path):
    def save(text, name="file.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "rows", ["0;12.500;1\n1;870;2\n2;3.075;4\n", "0;12.500;0,5\n1;870;1,25\n2;3.075;2\n"]
)
def test_points_that_may_group_thousands_need_the_decimal_mark(saved, rows):
    arms = saved(f"arm;miete;lage\n{rows}")
    with pytest.raises(InputError, match=r"line 2.*data.decimal"):
        steps(arms, [0], features=["miete"])
    found = steps(arms, [0], features=["miete"], decimal="comma")
    assert found.arms.vectors.ravel().tolist() == [12500, 870, 3075]


@pytest.mark.parametrize(
    ("name", "first"), [("index", 0), ("...1", 1), ("Unnamed: 0", 0), ("level_0", 0), ("", 1)]
)
def test_row_numbers_are_no_feature(saved, name, first):
    rows = "".join(f"{first + row},{arm},{row / 4}\n" for row, arm in enumerate("abcd"))
    assert steps(saved(f"{name},arm,size\n{rows}"), ["a"]).arms.features == ("size",)


def test_a_missing_arm_is_refused_and_never_dropped(tmp_path):
    frame = pd.DataFrame({"arm": [1, 0, None, 2]})
    frame.to_parquet(tmp_path / "log.parquet")
    frame.astype("Int64").to_csv(tmp_path / "log.csv", index=False)
    for log in (frame, [1, 0, None, 2], tmp_path / "log.parquet", tmp_path / "log.csv"):
        with pytest.raises(InputError, match=r"(row 3|line 4): arm is missing"):
            steps(np.eye(3), log)


def test_the_levels_of_an_index_are_columns():
    log = pd.DataFrame({"group": list("xyxy"), "timestamp": [2, 1, 1, 2], "arm": [0, 1, 2, 0]})
    found = irlbench.read_demonstrations(np.eye(3), log.set_index(["group", "timestamp"]), "linucb")
    assert {name: x.log.pulled.tolist() for name, x in found.items()} == {"x": [2, 0], "y": [1, 0]}


@pytest.mark.parametrize(
    ("zone", "start"),
    [("Europe/Lisbon", "2022-10-29 23:50"), ("America/Denver", "2023-11-05 06:50")],
)
def test_local_times_keep_their_order_when_the_clocks_go_back(saved, zone, start):
    times = pd.date_range(start, periods=9, freq="17min", tz="UTC").tz_convert(zone)
    local = times.tz_localize(None)
    assert not local.is_monotonic_increasing
    log = saved(pd.DataFrame({"arm": range(9), "timestamp": local}).to_csv(index=False))
    assert steps(np.eye(9), log).log.pulled.tolist() == list(range(9))


@pytest.mark.parametrize(
    ("encoding", "ids"),
    [("cp1251", ("яблоко", "груша")), ("cp932", ("寿司", "うどん")), ("cp1253", ("μήλο", "σύκο"))],
)
def test_an_encoding_can_be_named(saved, encoding, ids):
    arms = saved(f"arm,x\n{ids[0]},1\n{ids[1]},2\n", "arms.csv", encoding)
    log = saved(f"arm\n{ids[1]}\n", "log.csv", encoding)
    assert steps(arms, log, encoding=encoding).arms.ids == ids
    with pytest.raises(InputError, match=r"data\.encoding"):
        steps(arms, log)


def test_json_lines_read_like_a_table(saved):
    lines = [json.dumps(row) for row in ROWS]
    log = saved("\r\n\r\n".join(lines), "log.jsonl", "utf-8-sig")
    assert steps(np.eye(3), log).log.pulled.tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="line 3: JSON Lines"):
        steps(np.eye(3), saved("\n".join(lines)[:-4], "cut.jsonl"))


def test_one_workbook_may_hold_both_tables_under_titles(tmp_path):
    book = openpyxl.Workbook()
    tables = {
        "Arms": [["Our range"], [], ["Arm", "size"], [0, 0.5], [1, "1.5"], [2, 3]],
        "Log": [["arm", "timestamp"], *([x["arm"], pd.Timestamp(x["timestamp"])] for x in ROWS)],
    }
    for title, rows in tables.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path := tmp_path / "both.xlsx")
    found = steps(path, path)
    assert found.arms.vectors.ravel().tolist() == [0.5, 1.5, 3]
    assert found.log.pulled.tolist() == [0, 1, 2]
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="cannot be read as an xlsx"):
        steps(path, path)


def test_a_column_of_lists_gives_a_feature_for_each_entry(tmp_path):
    path = tmp_path / "arms.parquet"
    pd.DataFrame({"arm": [0, 1], "vector": [[1.0, 2], [3.0, 4]]}).to_parquet(path)
    assert steps(path, [0]).arms.vectors.tolist() == [[1, 2], [3, 4]]
    pd.DataFrame({"arm": [0, 1], "vector": [[1.0, 2], [3.0]]}).to_parquet(path)
    with pytest.raises(InputError, match="vector"):
        steps(path, [0])


@pytest.mark.parametrize("date", ["9999-01-01", "0001-01-01"])
def test_a_date_that_stands_for_never_names_its_line(saved, date):
    with pytest.raises(InputError, match="line 3"):
        steps(np.eye(2), saved(f"arm,timestamp\n0,2024-01-01\n1,{date}\n"))


@pytest.mark.parametrize("form", ["%Y-%m-%d %K", "%d/%m/%Y %H:%m"])
def test_a_wrong_time_format_names_its_key(form):
    with pytest.raises(InputError, match=r"data\.time_format"):
        steps(np.eye(3), pd.DataFrame(ROWS), time_format=form)


def test_memory_does_not_grow_with_arms_times_groups():
    arms = np.random.default_rng(0).normal(size=(20_000, 2))
    log = pd.DataFrame({"group": np.arange(1000) // 2, "arm": np.arange(1000)})
    tracemalloc.start()
    found = irlbench.read_demonstrations(arms, log, "linucb")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found) == 500 and peak < len(arms) * len(found)


PLAIN_ROWS = [
    "1,2024-01-01 10:00:00,a",
    '"0","2024-01-01 09:00:00.5","b"',
    " 2 , 2024-01-02 10:00:00,",
]
ODD_ROWS = [
    *(
        "",
        ",,",
        " , , ",
        "arm,timestamp,note",
        '"arm","timestamp","note"',
        "1,2024-01-03",
        "7,2024-01-03,",
    ),
    *(
        '1,2024-01-03,"a,b"',
        '1,2024-01-03,"a\nb"',
        '1,2024-01-03,"a""b"',
        '1,2024-01-03,"a',
        '1,2024-01-03,"',
    ),
    *(
        '"1" ,2024-01-03,a',
        "1,2024-01-03,a,b",
        "1,2024-01-03T10:00:00+02:00,a",
        "1,2024-02-30,a",
        "1,,a",
    ),
    *("1,1500-01-01,a", '"1,2024-01-03",a', "\ufeff1,2024-01-03,é"),
]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("odd", [PLAIN_ROWS[0], *ODD_ROWS])
def test_a_long_file_gives_what_a_short_one_would(tmp_path, monkeypatch, odd, ending):
    def read():
        try:
            return irlbench.read_demonstration(np.eye(3), path, "linucb").log.pulled.tolist()
        except irlbench.InputError as error:
            return str(error)

    path = tmp_path / "log.csv"
    rows = [
        "arm,timestamp,note",
        *PLAIN_ROWS * 2,
        *PLAIN_ROWS[:2] * 3,
        PLAIN_ROWS[0],
        odd,
        *PLAIN_ROWS * 2,
    ]
    path.write_bytes(ending.join(rows).encode())
    expected = read()
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 60)
    monkeypatch.setattr(delimited, "HEADER_LINES", 1)
    assert read() == expected
