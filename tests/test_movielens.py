import os
import zipfile

import numpy as np
import pytest

import irlbench
from irlbench import InputError
from irlbench.simulation import movielens

LAYOUTS = {
    "ratings.csv": ("userId,movieId,rating,timestamp\n", "{},{},{},9\n"),
    "ratings.dat": ("", "{}::{}::{}::9\n"),
    "u.data": ("", "{}\t{}\t{}\t9\n"),
}
RNG = np.random.default_rng(0)
SCORES = (RNG.uniform(0.5, 1.5, (40, 2)) @ RNG.uniform(0.5, 1.5, (2, 30))).round(3)
SEEN = RNG.random(SCORES.shape) < 0.6


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("IRLBENCH_CACHE", str(tmp_path / "cache"))


def write_ratings(folder, name="ratings.csv", zipped=False, scale=1):
    header, row = LAYOUTS[name]
    places = zip(*np.nonzero(SEEN), strict=True)
    text = header + "".join(row.format(u + 1, 100 + 7 * m, scale * SCORES[u, m]) for u, m in places)
    folder.mkdir(exist_ok=True)
    if not zipped:
        (folder / name).write_text(text)
        return folder
    with zipfile.ZipFile(folder / "ml.zip", "w") as archive:
        archive.writestr(f"ml/{name}", text)
    return folder / "ml.zip"


def instance_of(path, **settings):
    return irlbench.make_instance("movielens", d=2, path=str(path), **settings)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_instance(tmp_path, name, zipped):
    plain = instance_of(write_ratings(tmp_path / "plain"))
    other = instance_of(write_ratings(tmp_path / "other", name, zipped))
    np.testing.assert_array_equal(plain.arms.vectors, other.arms.vectors)
    assert other.arms.ids[:2] == ("100", "107")


def test_the_factors_predict_ratings_that_were_never_seen(tmp_path):
    instance = instance_of(write_ratings(tmp_path), ridge=1e-5, sweeps=300)
    user = int(instance.notes["user"]) - 1
    assert not SEEN[user].all()
    np.testing.assert_allclose(instance.means, SCORES[user], atol=0.02)


def test_factors_are_cached_by_content_and_settings(tmp_path, monkeypatch):
    calls, factorise = [], movielens.factorise
    monkeypatch.setattr(movielens, "factorise", lambda *a: calls.append(1) or factorise(*a))
    instance_of(write_ratings(tmp_path / "a"))
    instance_of(write_ratings(tmp_path / "b"), trial=1)
    assert len(calls) == 1
    instance_of(tmp_path / "a", ridge=0.1)
    instance_of(write_ratings(tmp_path / "a", scale=2))
    assert len(calls) == 3


def test_missing_data_says_where_to_get_it(tmp_path):
    for path in (None, str(tmp_path), str(tmp_path / "nowhere")):
        with pytest.raises(InputError, match=r"grouplens\.org"):
            irlbench.make_instance("movielens", path=path)


def test_a_bad_rating_names_its_line(tmp_path):
    (tmp_path / "ratings.csv").write_text("userId,movieId,rating\n1,1,4\n1,2,good\n")
    with pytest.raises(InputError, match="line 3"):
        instance_of(tmp_path)


@pytest.mark.skipif("IRLBENCH_MOVIELENS" not in os.environ, reason="set it to real ratings")
def test_real_ratings():
    instance = irlbench.make_instance("movielens", d=4, path=os.environ["IRLBENCH_MOVIELENS"])
    estimate = irlbench.estimate(irlbench.demonstrate(instance).demonstration)
    assert estimate.status == "ok"
    assert irlbench.relative_error(estimate.theta, instance.theta) < 0.3
