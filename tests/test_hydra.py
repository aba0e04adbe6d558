"""Hydra's own conventions."""

from pathlib import Path

import pytest
from helpers import CHEAP

from irlbench.cli import launching
from irlbench.cli.composing import Composer
from irlbench.cli.main import main
from irlbench.cli.overrides import parse
from irlbench.cli.planning import plan_command

pytestmark = pytest.mark.usefixtures("blank_figures")
GRID = "defaults: [config, _self_]\nhydra:\n  mode: {}\n  sweeper:\n    params:\n      d: 3,4,5\n"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("configs/hydra/launcher").mkdir(parents=True)


def test_accented_names_need_no_quotes():
    Path("día.csv").write_text("artículo,año,vez\na,1,2\nb,3,1\n", encoding="utf-8")
    words = "data.log=día.csv data.context=[año] data.columns.arm=artículo data.order=vez"
    fit = "demonstrator=softmax estimator=logit compare=[] hydra.run.dir=résultats"
    assert main(f"{words} {fit}".split()) == 0
    assert "a:año" in Path("résultats/estimates.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "value"),
    [("été", "été"), ("[été,'a, é',2]", ["été", "a, é", 2]), ("{arm:größe}", {"arm": "größe"})],
)
def test_any_value_may_have_accents(text, value):
    assert parse([f"instance.label={text}"], False, None)[0].value() == value


@pytest.mark.parametrize(
    ("mode", "multirun", "words", "sizes"),
    [
        ("MULTIRUN", False, [], [3, 4, 5]),
        ("MULTIRUN", False, ["d=2,3"], [2, 3]),
        ("null", True, [], [3, 4, 5]),
        ("null", False, [], [6]),
    ],
)
def test_a_config_may_hold_the_sweep(mode, multirun, words, sizes):
    Path("configs/grid.yaml").write_text(GRID.format(mode))
    words = [*CHEAP[1:], *words]
    plan = plan_command(words, multirun, Composer(words, "configs", "grid")).plan
    assert [job.cell.source.d for job in plan.jobs] == sizes and plan.is_sweep == (sizes != [6])


def test_the_command_line_may_set_the_sweepers_parameters():
    words = [*CHEAP[1:], "+hydra.sweeper.params.d='3,4'"]
    assert [job.cell.source.d for job in plan_command(words, True).plan.jobs] == [3, 4]


def test_a_config_may_have_an_accented_name():
    Path("configs/demonstrator").mkdir()
    Path("configs/demonstrator/été.yaml").write_text(
        "defaults: [phased_elimination, _self_]\ndelta: 0.2"
    )
    words = [*CHEAP, "demonstrator=été"]
    (job,) = plan_command(words, False, Composer(words, "configs")).plan.jobs
    assert job.cell.demonstrator.settings["delta"] == 0.2


@pytest.mark.parametrize(
    ("name", "kind"), [("cluster", "joblib"), ("basic_cluster", "joblib"), ("ray_free", "basic")]
)
def test_a_launcher_is_known_by_its_class(name, kind):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    Path(f"configs/hydra/launcher/{name}.yaml").write_text(f"defaults: [{kind}]\n")
    words = [*CHEAP, f"hydra/launcher={name}"]
    assert launching._kind(plan_command(words, False, Composer(words, "configs"))) == kind
