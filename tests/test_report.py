import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, small_run

import irlbench
from irlbench.cli.main import main
from irlbench.io.demonstrations import write_files
from irlbench.report.findings import Table

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
HOSTILE = ("<b>x</b>", "=1+1", "50%_a")
PROBE = """<!doctype html><meta charset="utf-8"><iframe src="report.html" width="WIDTH" height="800"></iframe>
<pre></pre><script>onload = () => { const page = frames[0].document;
document.querySelector("pre").textContent = JSON.stringify({
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  images: [...page.images].map(x => x.naturalWidth), bold: page.querySelectorAll("b").length,
  loaded: frames[0].performance.getEntriesByType("resource").length }); }</script>"""


@pytest.fixture(scope="module")
def own_log(tmp_path_factory):
    """Awkward names on the best arms and the features, and a direction that no arm has."""
    folder, instance = tmp_path_factory.mktemp("own"), small_run().instance
    vectors = instance.arms.vectors[np.argsort(-instance.means)] @ [[1, 0, 1], [0, 1, 0], [0, 0, 0]]
    vectors = vectors[np.argsort(-vectors @ instance.theta)]
    arms = irlbench.Arms(vectors, (*HOSTILE, *map(str, range(37))), ("$a_$", "<i>b", "=c"))
    write_files(folder, irlbench.demonstrate(replace(instance, arms=arms), phases=3).demonstration)
    assert (
        main(
            [
                f"data.arms={folder / 'arms.csv'}",
                f"data.log={folder / 'log.csv'}",
                "demonstrator=phased_elimination",
                "replays=0",
                f"hydra.run.dir={folder / 'run'}",
            ]
        )
        == 0
    )
    return folder / "run"


def test_a_users_report_says_what_the_log_gives_away(own_log):
    page = (own_log / "report.html").read_text()
    for words in (
        "narrows θ in 2 of 3 directions",
        "θ by feature",
        "likely best arms",
        "Certainty grows",
    ):
        assert words in page
    (direction,) = irlbench.load(own_log).records[0]["insight"]["unidentified"]
    assert (
        re.fullmatch(r"0\.7\d \S+ -0\.[67]\d \S+", direction["direction"])
        and "<i>b" not in direction["direction"]
    )


def test_users_text_stays_text(own_log):
    page, tables = (own_log / "report.html").read_text(), own_log / "tables"
    assert "&lt;b&gt;x&lt;/b&gt;" in page and "<b>" not in page and "<i>" not in page
    assert "\n'=1+1," in (tables / "best_arms.csv").read_text()
    assert ",'=c," in (own_log / "estimates.csv").read_text()
    tabular = (tables / "best_arms.tex").read_text()
    assert r"50\%\_a" in tabular and "<b>" not in tabular
    assert r"\<b\>x" in (tables / "best_arms.md").read_text()


def test_latex_picks_a_font_encoding_that_has_each_letter():
    def tabular(name):
        return Table("arms", "Arms", pd.DataFrame({"arm": [name]})).to_latex()

    assert "fontenc" not in tabular("Amélie")
    assert r"{\fontencoding{T1}\selectfont Wa{\l}\k{e}sa}" in tabular("Wałęsa")
    assert tabular("Брат").startswith(r"% Needs \usepackage[T2A,T1]{fontenc}")


def test_the_report_is_rebuilt_from_the_stored_results(cli):
    cli(*SMALL, "trials=5", "keep=1")
    page = (cli.folder / "report.html").read_text()
    for words in (
        "From behaviour alone, bayes recovers θ",
        "arms shrink by phase",
        "against the truth",
        "Trace and rank",
    ):
        assert words in page
    errors = cli.read("results.csv").pivot(index="trial", columns="estimator", values="rel_error")
    paired = cli.read("tables/paired.csv").set_index("against")
    assert paired["gain"]["paper"] == pytest.approx((errors["paper"] - errors["bayes"]).mean())
    for name in ("report.html", "results.csv"):
        (cli.folder / name).unlink()
    assert main(["--report", str(cli.folder)]) == 0
    assert (cli.folder / "report.html").read_text() == page
    assert (cli.folder / "figures/chains.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
@pytest.mark.parametrize("width", [1200, 375])
def test_the_page_renders_offline_and_fits_the_screen(own_log, tmp_path, width):
    shutil.copy(own_log / "report.html", tmp_path)
    (tmp_path / "probe.html").write_text(PROBE.replace("WIDTH", str(width)))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        CHROMIUM,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    shown = subprocess.run(
        [*command, (tmp_path / "probe.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    found = json.loads(re.search(r"<pre>(.*?)</pre>", shown.stdout)[1])
    assert (found["overflow"], found["bold"], found["loaded"]) == (0, 0, 0)
    assert len(found["images"]) == 4 and min(found["images"]) > 0
