"""Users' files, as people really save them."""

import gzip
import re
import unicodedata

import numpy as np
import pandas as pd
import pytest
from helpers import run_on, small_run
from hypothesis import given
from hypothesis import strategies as st

import irlbench
from irlbench import Arms, Demonstration, InputError, Layout, StepLog
from irlbench.io import step_logs
from irlbench.io.demonstrations import write_files
from irlbench.io.ratings import read_ratings
from irlbench.learners.lingape import LinGapE

pytestmark = pytest.mark.quick
ARMS = 'arm,price,size\n007,0.5,1.25\nNA,-1.5,2\n"Amélie, The",3,0.125\n7,0,1\n'
LOG = (
    'phase,arm,pulls,eliminated\n1,007,30,1\n1,NA,40,0\n1,7,0,1\n2,NA,90,0\n2,"Amélie, The",80,1\n'
)
RATINGS = "userId,movieId,rating\n1,10,4.5\n1,20,3\n2,10,0.5\n"


def cells(text, delimiter):
    return re.sub(r",(?! )", delimiter, text)


MESSES = {
    "semicolons and decimal commas": lambda x: re.sub(
        r"(\d)\.(\d)", r"\1,\2", cells(x, ";")
    ).encode(),
    "tabs": lambda x: cells(x, "\t").encode(),
    "byte-order mark": lambda x: x.encode("utf-8-sig"),
    "windows": lambda x: x.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": lambda x: x.encode("utf-16"),
    "upper case": lambda x: (x.split("\n")[0].upper() + x[x.index("\n") :]).encode(),
    "blank rows": lambda x: x.replace("\n", "\n\n,,\n").encode(),
    "title": lambda x: f"Export of 3 May\n\n{x}".encode(),
    "reward column": lambda x: x.replace("\n", ",9\n").replace(",9", ",Reward", 1).encode(),
    "decomposed accents": lambda x: unicodedata.normalize("NFD", x).encode(),
    "exponents": lambda x: x.replace("40", "4e+01").encode(),
    "padding": lambda x: cells(x, " , ").encode(),
    "gzip": lambda x: gzip.compress(x.encode()),
}


def read(folder, arms=ARMS, log=LOG, *demonstrator, **options):
    for name, content in (("arms.csv", arms), ("log.csv", log)):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return irlbench.read_demonstration(
        folder / "arms.csv", folder / "log.csv", *demonstrator, **options
    )


def assert_clean(found):
    assert found.arms.ids == ("007", "NA", "Amélie, The", "7")
    assert found.arms.vectors.tolist() == [[0.5, 1.25], [-1.5, 2], [3, 0.125], [0, 1]]
    assert found.log.pulls.tolist() == [[30, 40, 0, 0], [0, 90, 80, 0]]
    assert found.log.eliminated.tolist() == [[1, 0, 0, 1], [0, 0, 1, 0]]


@pytest.mark.parametrize("mess", MESSES)
def test_a_messy_file_reads_like_a_clean_one(tmp_path, mess):
    assert_clean(read(tmp_path, MESSES[mess](ARMS), MESSES[mess](LOG)))
    (tmp_path / "ratings.csv").write_bytes(MESSES[mess](RATINGS))
    assert [x.tolist() for x in read_ratings(tmp_path / "ratings.csv")] == [
        [1, 1, 2],
        [10, 20, 10],
        [4.5, 3, 0.5],
    ]


@pytest.mark.parametrize("row", ['a,"1,234.5",0.5', "a;1.234,5;0,5", "a;1 234,5;0,5"])
def test_grouped_digits_are_read_where_they_are_beyond_doubt(tmp_path, row):
    arms = row[1].join(["arm", "x", "y"]) + f"\n{row}\n"
    assert read(tmp_path, arms, "arm\na\n", "linucb").arms.vectors.tolist() == [[1234.5, 0.5]]


def test_row_order_and_the_spelling_of_flags_do_not_matter(tmp_path):
    header, *rows = LOG.replace(",1\n", ",Yes\n").replace(",0\n", ",FALSE\n").splitlines()
    assert_clean(read(tmp_path, log="\n".join([header, *rows[::-1]])))


def test_parquet_and_frames_read_like_text(tmp_path):
    read(tmp_path)
    frames = [
        pd.read_csv(tmp_path / x, dtype={"arm": str}, keep_default_na=False)
        for x in ("arms.csv", "log.csv")
    ]
    assert_clean(irlbench.read_demonstration(frames[0].set_index("arm"), frames[1]))
    for frame, name in zip(frames, ("arms.parquet", "log.parquet"), strict=True):
        frame.to_parquet(tmp_path / name)
    assert_clean(irlbench.read_demonstration(tmp_path / "arms.parquet", tmp_path / "log.parquet"))


def test_arrays_and_frames_with_gaps():
    log = {"arm": [0, 1, 1], "leader": [np.nan, np.nan, 1], "challenger": [None, None, 0]}
    assert irlbench.read_demonstration(np.eye(2), log, "lingape").log.pairs.tolist() == [
        [-1, -1],
        [-1, -1],
        [1, 0],
    ]
    assert irlbench.read_demonstration(np.eye(2), [1, 0, 1], "linucb").log.pulled.tolist() == [
        1,
        0,
        1,
    ]


def test_own_names_categories_timestamps_and_groups(tmp_path):
    (tmp_path / "a.csv").write_text(
        "sku,title,price,year,genre\na,Up,1,1999,x\nb,1984,2,2001,y\nc,Her,3,2002,x\n"
    )
    (tmp_path / "l.csv").write_text(
        "user,item,when,clicks\nu2,a,2024-01-02T00:00Z,1\nu1,b,2024-01-02 09:00Z,0\n"
        "u1,c,2024-01-02T10:00+02:00,5\nu2,b,2023-12-31T00:00Z,2\n"
    )
    columns = {"id": "sku", "arm": "item", "group": "user", "timestamp": "when"}
    files = tmp_path / "a.csv", tmp_path / "l.csv", "linucb"
    found = irlbench.read_demonstrations(*files, layout=Layout(columns, ["price"], ["genre"]))
    assert {user: each.log.pulled.tolist() for user, each in found.items()} == {
        "u1": [2, 1],
        "u2": [1, 0],
    }
    assert found["u1"].arms.features == ("price", "genre=x", "genre=y")
    assert found["u1"].arms.vectors.tolist() == [[1, 1, 0], [2, 0, 1], [3, 1, 0]]
    assert irlbench.read_demonstrations(*files, layout=Layout(columns))["u1"].arms.features == (
        "price",
        "year",
    )


def test_a_date_that_could_be_read_two_ways_needs_its_format(tmp_path):
    log = "arm,timestamp\n007,01/02/2024\nNA,02/01/2024\n"
    with pytest.raises(InputError, match=r"line 2.*time_format"):
        read(tmp_path, ARMS, log, "linucb")
    assert read(
        tmp_path, ARMS, log, "linucb", layout=Layout(time_format="%d/%m/%Y")
    ).log.pulled.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("01/03/2024 09:00", "14/02/2024 10:00"),
        ("03/01/2024 9:00 AM", "02/14/2024 10:00 PM"),
        ("01.03.2024", "14.02.2024"),
        ('"May 1, 2024"', '"Apr 2, 2024"'),
        ("1 May 2024 09:00", "2 April 2024 10:00"),
    ],
)
def test_dates_that_can_be_read_one_way_alone_need_no_format(tmp_path, later, earlier):
    log = f"arm,timestamp\n007,{later}\nNA,{earlier}\n"
    assert read(tmp_path, ARMS, log, "linucb").log.pulled.tolist() == [1, 0]


def test_a_column_that_might_name_users_is_not_ignored_in_silence(tmp_path, caplog):
    read(tmp_path, ARMS, "arm,reward\n007,1\n", "linucb")
    assert "ignoring" not in caplog.text
    read(tmp_path, ARMS, "arm,user\n007,u1\n", "linucb")
    assert "ignoring the columns user" in caplog.text and "data.columns.group" in caplog.text


def test_dates_in_two_forms_name_the_line(tmp_path):
    with pytest.raises(InputError, match=r"line 3: timestamp '02/15/2024' does not fit"):
        read(tmp_path, ARMS, "arm,timestamp\n007,14/02/2024\nNA,02/15/2024\n", "linucb")


@pytest.mark.parametrize(
    ("arms", "log", "message"),
    [
        (ARMS, LOG + "2,ghost,1,0\n", r"log.csv, line 7: arm 'ghost' is not among"),
        (ARMS + "NA,1,1\n", LOG, r"arms.csv, line 6: arm 'NA' is already on line 3"),
        (ARMS + "x,,1\n", LOG, r"arms.csv, line 6: price is missing"),
        (ARMS + "x,1,inf\n", LOG, r"arms.csv, line 6: size must be a finite"),
        (ARMS + "x,1,l.5\n", LOG, r"arms.csv, line 6: size must be a finite"),
        (ARMS + 'x,"1,234",1\n', LOG, r"arms.csv, line 6: price '1,234' is ambiguous"),
        (ARMS + "Total,2,4.375\n", LOG, r"arms.csv, line 6: 'Total' looks like"),
        (ARMS, 'arm,note\nNA,"12 inch\n7,\nNA,\n', r"log.csv, line 2: a quote is not closed"),
        (ARMS + "x,1,2,3\n", LOG, r"arms.csv, line 6: 4 cells"),
        (ARMS, LOG.replace("40", "-40"), r"log.csv, line 3: pulls must be"),
        (ARMS, LOG + "2,NA,5,0\n", r"log.csv, line 7: arm 'NA' has two rows"),
        (ARMS, LOG + "0,NA,5,0\n", r"log.csv, line 7: phases count from 1"),
        (ARMS, LOG.replace("40,0", "40,maybe"), r"log.csv, line 3: eliminated must be 1 or 0"),
        (ARMS.replace("arm", "item"), LOG, r"data.columns.arm"),
        (ARMS, "phase,arm,pulls\n", r"no rows"),
        (ARMS, gzip.compress(LOG.encode(), mtime=0)[:-12], r"cannot be read"),
        (ARMS, "arm,pulls\nNA,999999999999\n", r"needs from 1 to"),
        (
            "arm," + ",".join(f"f{i}" for i in range(1001)) + "\na" + ",1" * 1001,
            LOG,
            r"over 1000 columns",
        ),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(tmp_path, arms, log, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, arms, log)


def test_a_fallen_arm_is_pulled_again_only_by_a_learner_that_may(tmp_path):
    assert read(tmp_path, ARMS, LOG + "2,007,5,0\n").log.pulls[1, 0] == 5
    with pytest.raises(InputError, match=r"line 7: arm '007' was eliminated in an earlier"):
        read(tmp_path, ARMS, LOG + "2,007,5,0\n", "phased_elimination")


def test_without_pulls_the_design_is_recomputed(tmp_path):
    seen = small_run().demonstration
    write_files(tmp_path, seen)
    log = pd.read_csv(tmp_path / "log.csv").drop(columns="pulls")
    assert (
        irlbench.read_demonstration(tmp_path / "arms.csv", log).log.pulls == seen.log.pulls
    ).all()


@pytest.mark.parametrize(
    ("settings", "shuffled"),
    [({}, False), ({}, True), ({"horizon": 4000}, False), ({"iota": 0.5, "delta": 0.1}, False)],
)
@pytest.mark.parametrize("trial", range(3))
def test_phases_are_recovered_from_a_plain_list_of_pulls(settings, shuffled, trial):
    seen, rng = small_run(trial=trial, **settings).demonstration, np.random.default_rng(0)
    phases = [np.repeat(np.arange(40), pulls) for pulls in seen.log.pulls]
    pulled = np.concatenate([rng.permutation(each) if shuffled else each for each in phases])
    log = irlbench.read_demonstration(seen.arms, pulled).log
    assert (log.pulls.tolist(), log.cut_short) == (seen.log.pulls.tolist(), seen.log.cut_short)


def test_iota_and_delta_are_inferred_from_the_counts(tmp_path):
    write_files(tmp_path, small_run(phases=6, iota=0.4, delta=0.2).demonstration)
    files = tmp_path / "arms.csv", tmp_path / "log.csv"
    found = irlbench.read_demonstration(*files, "phased_elimination")
    assert 0.395 < found.notes["iota_low"] <= 0.4 <= found.notes["iota_high"] < 0.405
    assert 0.15 < found.notes["delta_low"] <= 0.2 <= found.notes["delta_high"] < 0.25
    stated = irlbench.read_demonstration(
        tmp_path / "arms.csv", tmp_path / "log.csv", iota=0.4
    ).notes
    assert stated["delta_low"] < 0.2 < stated["delta_high"]
    assert found.learner.iota == pytest.approx(0.4, abs=0.005)


IDS = st.one_of(
    st.sampled_from(
        ["=1+1", "'=x", "-3", "+a", "@b", "NA", "007", "1.0", "arm", 'a"b', "a,b;c", "x\ny"]
    ),
    st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=6).map(
        lambda text: unicodedata.normalize("NFC", text)
    ),
)


@given(
    st.lists(IDS, min_size=3, max_size=8, unique=True),
    st.integers(0, 999),
    st.booleans(),
    st.booleans(),
)
def test_what_is_written_reads_back(tmp_path_factory, ids, seed, in_phases, hidden):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("trip")
    arms = Arms(rng.normal(size=(len(ids), 2)) * 10.0 ** rng.integers(-6, 3), ids, ("=f", "b c"))
    if in_phases:
        seen = irlbench.demonstrate(
            irlbench.Instance(arms, rng.normal(size=2)), phases=2
        ).demonstration
    else:
        log = StepLog(
            rng.integers(2, size=30), len(ids), rng.integers(-1, 3, (30, 2)), bool(seed % 2)
        )
        seen = Demonstration(arms, log, LinGapE(), 0.2)
    seen = seen.seen_as("actions" if hidden else "decisions")
    write_files(folder, seen)
    found = irlbench.read_demonstration(folder / "arms.csv", folder / "log.csv", seen.learner.name)
    assert (found.arms.ids, found.arms.features) == (arms.ids, arms.features)
    assert (found.arms.vectors == arms.vectors).all()
    for field in (
        ("pulls", "eliminated", "cut_short") if in_phases else ("pulled", "pairs", "cut_short")
    ):
        np.testing.assert_array_equal(getattr(found.log, field), getattr(seen.log, field))


def test_a_long_log_is_stored_compressed(tmp_path, monkeypatch):
    monkeypatch.setattr(step_logs, "MOST_PLAIN_ROWS", 1000)
    seen = run_on(np.eye(3), [0, 0, 0], "xy_static", epsilon=0, horizon=60_000).demonstration
    write_files(tmp_path, seen)
    assert (tmp_path / "log.csv.gz").stat().st_size < 2000
    found = irlbench.read_demonstration(tmp_path / "arms.csv", tmp_path / "log.csv.gz", "xy_static")
    assert (found.log.pulled == seen.log.pulled).all()


def test_unsigned_timestamps_keep_their_order():
    log = {"arm": [0, 1, 2, 3], "timestamp": np.array([30, 10, 40, 20], dtype=np.uint32)}
    assert irlbench.read_demonstration(np.eye(4), log, "linucb").log.pulled.tolist() == [1, 3, 0, 2]


@pytest.mark.parametrize(
    "columns", [["arm", "cut_short"], ["phase", "arm", "cut_short"], ["phase", "arm"]]
)
def test_a_row_for_each_pull_keeps_its_mark_and_gives_iota(columns):
    seen = small_run(horizon=6000, iota=0.6).demonstration
    phases, arms = np.divmod(np.repeat(np.arange(seen.log.pulls.size), seen.log.pulls.ravel()), 40)
    frame = pd.DataFrame({"phase": phases + 1, "arm": arms, "cut_short": np.arange(6000) == 5999})
    found = irlbench.read_demonstration(seen.arms, frame[columns], "phased_elimination")
    assert found.log.cut_short and found.notes["iota_low"] <= 0.6 <= found.notes["iota_high"]
