"""One log reads alike in every format and layout."""

import bz2
import gzip
import json
import lzma
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import irlbench
from irlbench import InputError, Layout
from irlbench.io import arms as arms_files
from irlbench.io import delimited, log_tables
from irlbench.likelihoods.chain import limits

pytestmark = pytest.mark.quick


def text(frame, **options):
    return frame.to_csv(index=False, **options)


def records(frame):
    return frame.to_dict("records")


def packed(module):
    return lambda frame, path: path.write_bytes(module.compress(text(frame).encode()))


FORMATS = {
    "csv": lambda frame, path: frame.to_csv(path),
    "tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "de.csv": lambda frame, path: path.write_bytes(
        f"Export\r\n\r\n{text(frame, sep=';', decimal=',', lineterminator=chr(13))}".encode(
            "cp1252"
        )
    ),
    "quoted.csv": lambda frame, path: frame.to_csv(path, quoting=1, encoding="utf-8-sig"),
    "csv.gz": packed(gzip),
    "csv.bz2": packed(bz2),
    "csv.xz": packed(lzma),
    "jsonl": lambda frame, path: path.write_text("\n".join(map(json.dumps, records(frame)))),
    "json": lambda frame, path: path.write_text(json.dumps(records(frame), indent=1)),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "indexed.parquet": lambda frame, path: frame.set_index(frame.columns[0]).to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}
IDS = ["007", "7", "Amélie, The", 'a"b', "x;y"]


def random_log(rng, shape):
    """The files' frames, the layout, and each round's pull and offered features."""
    rounds, width = rng.integers(3, 9), len(IDS)
    pulled, numbers = np.append([0, 1], rng.integers(width, size=rounds - 2)), np.arange(rounds) + 1
    values = rng.normal(size=(rounds, width, 2)).round(4) * 3 + 0.00001
    values, arms, layout = values.round(5), pd.DataFrame({"arm": IDS, "reward": 1}), {}
    log = pd.DataFrame({"round": numbers, "arm": np.array(IDS)[pulled]})
    if shape == "offers":
        log = pd.DataFrame({"round": numbers.repeat(width), "arm": IDS * rounds})
        log["chosen"] = (np.arange(width) == pulled[:, None]).ravel()
        log[["größe", "x"]] = values.reshape(-1, 2)
    elif shape == "context":
        log[["größe", "x"]], layout = values[:, 0], {"context": ["größe", "x"]}
        values = np.einsum("ka,tc->tkac", np.eye(width), values[:, 0]).reshape(rounds, width, -1)
    else:
        values = values[0] if shape == "features" else np.eye(width)
        arms = arms.assign(größe=values[:, 0], x=values[:, 1]) if shape == "features" else arms
    return arms, log, layout, pulled, values


@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from(["pulls", "features", "context", "offers"]),
    order=st.sampled_from(["file", "newest first", "shuffled"]),
    by_time=st.booleans(),
    renamed=st.booleans(),
)
@pytest.mark.system
def test_a_random_log_reads_back_from_every_format(
    tmp_path_factory, seed, shape, order, by_time, renamed
):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("formats")
    arms, log, layout, pulled, values = random_log(rng, shape)
    places = {
        "file": np.arange(10),
        "newest first": -np.arange(10),
        "shuffled": rng.permutation(10),
    }
    log = log.sort_values("round", key=lambda x: places[order][x], kind="stable", ignore_index=True)
    if by_time:
        log["timestamp"] = [f"{12 + number}/03/2024 10:00" for number in log["round"]]
        log["round"] = [f"{chr(122 - number)}q" for number in log["round"]]
    log = log.assign(reward=rng.random(len(log)))
    log = log[sorted(log, key=lambda name: name in ("größe", "x") or rng.random())]
    if renamed:
        log, layout["columns"] = log.rename(columns={"round": "Visit"}), {"round": "visit"}
    sources = [(arms, log)]
    for suffix, write in FORMATS.items():
        sources.append((folder / f"arms.{suffix}", folder / f"log.{suffix}"))
        write(arms, sources[-1][0])
        write(log, sources[-1][1])
    for files in sources:
        seen = irlbench.read_demonstration(*files, "softmax", layout=Layout(**layout))
        assert seen.arms.ids == tuple(IDS) and seen.log.pulled.tolist() == pulled.tolist()
        assert (values == (seen.offers or seen.arms).vectors).all()


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_lists_and_structs_give_features(tmp_path, suffix):
    log = pd.DataFrame({"round": [1, 1], "arm": ["a", "b"], "chosen": [0, 1]})
    log = log.assign(emb=[[0.5, 1], [2, -3]], user=[{"age": 30}, {"age": 40}])
    FORMATS[suffix](log, path := tmp_path / f"log.{suffix}")
    seen = irlbench.read_demonstration(None, path, "softmax")
    assert seen.features == ("emb[0]", "emb[1]", "user.age")
    assert seen.arms.vectors.tolist() == [[0.5, 1, 30], [2, -3, 40]]
    FORMATS[suffix](log[["arm", "emb", "user"]], path)
    seen = irlbench.read_demonstration(
        None, path, "softmax", layout=Layout(context=["emb", "user.age"])
    )
    assert seen.features[:3] == ("a:emb[0]", "a:emb[1]", "a:user.age")


@pytest.mark.parametrize("ids", [[b"10", b"2"], [Decimal("10.00"), Decimal("2.00")], [10.0, 2.0]])
def test_ids_of_any_type_are_their_text(tmp_path, ids):
    pd.DataFrame({"arm": ids}).to_parquet(path := tmp_path / "log.parquet")
    assert irlbench.read_demonstration(np.eye(11), path, "linucb").log.pulled.tolist() == [10, 2]


def test_a_missing_duration_is_refused(tmp_path):
    log = pd.DataFrame({"arm": ["a", "b"], "wait": pd.to_timedelta(["1s", None])})
    log.to_parquet(path := tmp_path / "log.parquet")
    with pytest.raises(InputError, match="row 2: the feature wait is missing"):
        irlbench.read_demonstration(None, path, "softmax", layout=Layout(context=["wait"]))


def test_merged_cells_hold_their_value_in_each_row(tmp_path):
    log = pd.DataFrame({"round": [1, 1, 2, 2], "arm": list("abab"), "chosen": [0, 1, 1, 0]})
    log.assign(x=[1, 2, 3, 5]).set_index(["round", "arm"]).to_excel(path := tmp_path / "log.xlsx")
    assert irlbench.read_demonstration(None, path, "softmax").log.pulled.tolist() == [1, 0]


@pytest.mark.parametrize("role", ["arms", "log"])
def test_a_file_past_a_limit_is_refused_before_its_end_is_read(read_log, monkeypatch, role):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 100)
    monkeypatch.setattr(arms_files, "MAX_ARMS", 100)
    monkeypatch.setattr(log_tables, "MAX_ENTRIES", 200)
    rows = "".join(f"{x},{x // 2},{x % 2},0.5,1.5\n" for x in range(300))
    file = f"arm,round,chosen,x,y\n{rows}a,row,with,far,too,many,cells\n"
    with pytest.raises(InputError, match=f"{role}.csv has more than the limit of 100 rows"):
        read_log(file, file if role == "arms" else None)


def test_a_log_too_long_to_fit_is_refused_while_it_is_read(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 100)
    monkeypatch.setattr(limits, "MOST_WORK", 30_000)
    rows = "".join(f"{x % 2},{x // 2},{x % 2},{x % 3},{x % 5}\n" for x in range(300))
    (log := tmp_path / "log.csv").write_text(
        f"arm,round,chosen,x,y\n{rows}and,a,row,too,wide,to,read\n"
    )
    cli(f"data.log={log}", "demonstrator=linucb", status=2)
    assert f"takes at most {limits.most_rounds(2, 2)} rounds" in cli.err
