"""A sweep's figure and wide table, held to what pandas and SciPy make of its results."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import irlbench
from irlbench.cli.main import main

SWEEP = "-m d=2,3,4 instance=l1,l2 n_arms=40 demonstrator.phases=3 trials=6 keep=0 workers=1"
SHRUNK = """
from dataclasses import dataclass

@dataclass
class Shrunk:
    share: float = 1.0

    def estimate(self, demonstration, rng):
        return self.share * demonstration.arms.vectors[demonstration.log.final_counts.argmax()]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    words = [*SWEEP.split(), "estimator=lp", "compare=[best_arm,prior]"]
    assert main([*words, f"hydra.sweep.dir={folder}"]) == 0
    return folder


def lines_of(axis):
    return {line.get_label(): line for line in axis.get_lines()}


def test_unasked_it_plots_the_error_against_the_numeric_key(folder):
    means = irlbench.load(folder).table.groupby(["instance", "estimator", "d"])["rel_error"].mean()
    figure = irlbench.plot_sweep(folder)
    assert [axis.get_title() for axis in figure.axes] == ["instance=l1", "instance=l2"]
    for axis, instance in zip(figure.axes, ["l1", "l2"], strict=True):
        assert axis.get_xlabel() == "d"
        assert lines_of(axis)["lp"].get_ydata() == pytest.approx(means[instance, "lp"].to_numpy())
        assert len(axis.collections) == len(axis.get_lines())  # a band for each line
    assert (folder / "figures/sweep.pdf").read_bytes().startswith(b"%PDF")


def test_any_result_goes_against_any_key(folder):
    table = irlbench.load(folder).table
    means = table.groupby(["d", "estimator", "instance"])["abs_error"].mean()
    axis = irlbench.plot_sweep(folder, x="instance", y="abs_error", panels="d").axes[1]
    assert axis.get_title() == "d=3"
    assert [label.get_text() for label in axis.get_xticklabels()] == ["l1", "l2"]
    assert lines_of(axis)["prior"].get_ydata() == pytest.approx(means[3, "prior"].to_numpy())
    for wrong in ({"x": "dd"}, {"y": "status"}, {"x": "d", "panels": "d"}):
        with pytest.raises(irlbench.InputError, match=r"report\."):
            irlbench.plot_sweep(folder, **wrong)


def test_bold_and_stars_follow_the_means_and_paired_tests(folder):
    rows = irlbench.load(folder).table.query("sees == 'behaviour'")
    table, stars = irlbench.sweep_table(folder), []
    for (instance, d), point in rows.groupby(["instance", "d"]):
        errors = point.pivot(index="trial", columns="estimator", values="rel_error")
        best = errors.mean().idxmin()
        for name in errors:
            row = table.frame.set_index(["instance", "method"]).index.get_loc((instance, name))
            assert table.frame.loc[row, f"d={d}"] == pytest.approx(errors[name].mean())
            assert ((row, f"d={d}") in table.bold) == (name == best)
            differs = name != best and ttest_rel(errors[name], errors[best]).pvalue < 0.05 / 3
            assert ("*" in table.marks[row, f"d={d}"]) == differs
            stars.append(differs)
    assert any(stars) and len(table.bold) == 6


def test_methods_that_are_alike_rarely_get_a_star(folder):
    results, rng, starred = irlbench.load(folder), np.random.default_rng(0), []
    for _ in range(15):
        noise = results.table.assign(rel_error=rng.normal(1, 0.1, len(results.table)))
        marks = irlbench.sweep_table(replace(results, table=noise)).marks
        starred += ["*" in mark for mark in marks.values()]
    assert sum(starred) <= 9  # of 90 points, each tested at 5%


def test_report_takes_the_keys_and_computes_nothing(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    records = {path: path.stat().st_mtime_ns for path in copy.glob("records/*/*.json")}
    assert main(["--report", str(copy), "report.x=instance", "report.y=seconds"]) == 0
    assert list(pd.read_csv(copy / "tables/sweep.csv"))[-2:] == ["instance=l1", "instance=l2"]
    assert records and records == {path: path.stat().st_mtime_ns for path in records}
    assert main(["--report", str(copy), "trials=3"]) == 2


def test_the_headline_averages_over_no_cells_and_speaks_of_no_users(folder):
    page = (folder / "report.html").read_text()
    assert "at 6 of 6 points" in page or "at 5 of 6 points" in page
    assert "recovers θ with a mean" not in page
    assert "movies" not in page and "users" not in page


def test_methods_are_labelled_by_the_settings_that_differ(cli, tmp_path):
    (tmp_path / "my_&50%.py").write_text(SHRUNK)
    words = ["-m", "d=2,3", "n_arms=20", "demonstrator.phases=2", "trials=2", "compare=[prior]"]
    words += [f"estimator={tmp_path / 'my_&50%.py'}", "estimator.share=0.5,0.9"]
    rows = cli(*words, "report.x=d")
    names = ["my_&50% share=0.5", "my_&50% share=0.9", "prior"]
    assert set(names) < set(rows["label"])
    assert list(cli.read("tables/sweep.csv")["method"][:3]) == names
    by_share = irlbench.sweep_table(cli.folder, x="estimator.share").frame
    assert list(by_share) == ["d", "method", "share=0.5", "share=0.9"]

    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    (cli.folder / "paper.tex").write_text(
        r"\documentclass{article}\begin{document}\input{tables/sweep}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    subprocess.run(command, cwd=cli.folder, check=True, capture_output=True, timeout=60)


def test_results_read_well_in_a_notebook(folder):
    results = irlbench.load(folder)
    assert len(repr(results)) < 3000 and "lp" in results._repr_html_()
    assert "<strong>" in irlbench.sweep_table(results)._repr_html_()
    assert irlbench.plot_sweep(results)._repr_png_().startswith(b"\x89PNG")
    assert {"sweep", "summary", "theta"} <= set(irlbench.tables(results))
    assert set(irlbench.figures(results)) == {x.stem for x in folder.glob("figures/*.png")}


@pytest.mark.parametrize("d", [2, 40])
def test_no_two_tick_labels_of_the_estimates_overlap(cli, tmp_path, d):
    names = [f"minutes spent on the page of the product in week {n}" for n in range(d)]
    arms = pd.DataFrame(np.random.default_rng(0).normal(size=(60, d)), columns=names)
    arms.rename_axis("arm").to_csv(tmp_path / "arms.csv")
    words = [f"data.arms={tmp_path / 'arms.csv'}", "demonstrator.phases=1", "trials=1", "keep=0"]
    cli(*words, "estimator=best_arm", "compare=[prior]")
    figure = irlbench.plot_estimates(cli.folder)
    figure.draw_without_rendering()
    for labels in (figure.axes[0].get_yticklabels(), figure.axes[0].get_xticklabels()):
        boxes = [label.get_window_extent() for label in labels]
        assert len({label.get_text() for label in labels}) == len(labels) > 1
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_python_shows_the_methods_asked_for_in_their_usual_colours(folder):
    whole, few = (irlbench.plot_sweep(folder, methods=x).axes[0] for x in ((), ["prior", "lp"]))
    assert set(lines_of(few)) == {"lp", "prior"}
    assert lines_of(few)["lp"].get_color() == lines_of(whole)["lp"].get_color()
    assert set(irlbench.sweep_table(folder, methods=["lp"]).frame["method"]) == {"lp"}
    with pytest.raises(irlbench.InputError, match="methods"):
        irlbench.plot_sweep(irlbench.load(folder).table)
