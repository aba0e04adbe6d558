"""One line for each cell and method."""

import pandas as pd

from irlbench.store.labels import all_entries
from irlbench.store.results import Results


def summarise(results: Results) -> pd.DataFrame:
    """Errors are over every trial that gave an estimate, converged or not."""
    lines = []
    for (cell, _), rows in results.table.groupby(["cell", "method"], sort=False):
        name = rows["estimator"].iloc[0]
        lines.append(
            {
                "cell": cell,
                **varying_columns(results, cell),
                "method": name,
                "settings": rows["label"].iloc[0].removeprefix(name).strip() or None,
                "sees": rows["sees"].iloc[0],
                "approximate": bool(rows["approximate"].any()),
                "trials": len(rows),
                "not_ok": int((rows["status"] != "ok").sum()),
                "mean": rows["rel_error"].mean(),
                "median": rows["rel_error"].dropna().median(),
                "direction": rows["direction_error"].mean()
                if "direction_error" in rows
                else float("nan"),
                "r_hat": rows["r_hat"].max(),
                "ess_bulk": rows["ess_bulk"].min(),
                "seconds": round(rows["seconds"].mean(), 2),
            }
        )
    return pd.DataFrame(lines)


def varying_columns(results: Results, cell: str) -> dict[str, object]:
    """The settings that tell this cell from the others."""
    return {key: results.settings(cell).get(key) for key in results.varying}


def run_name(row: pd.Series) -> str:
    """Name a row's group and session, if it has them."""
    group, session = (
        x if isinstance(x := row.get(key), str) else "" for key in ("group", "session")
    )
    return f"{group} session {session}".strip() if session else group


def cell_title(results: Results, cell: str) -> str:
    """The cell's main settings, as on the command line."""
    settings, first = results.settings(cell), results.rows(cell).iloc[0]
    shown = ("instance", "demonstrator", "view", "d", "n_arms")
    others = {key: settings[key] for key in results.varying if key in settings and key not in shown}
    return " ".join(f"{k}={v}" for k, v in ({key: first[key] for key in shown} | others).items())


def learner_summary(results: Results, cell: str) -> str:
    """How long the learner ran, and how well it did."""
    rows = results.rows(cell).dropna(subset="rounds").drop_duplicates("trial")
    if rows.empty:
        return ""
    median = "a median of " if len(rows) > 1 else ""
    sentence = f"The learner ran for {median}{rows['rounds'].median():,.0f} rounds"
    if rows["regret"].notna().any():
        sentence += (
            f", with a {'median ' if median else ''}regret of {rows['regret'].median():,.0f}"
        )
    if "epsilon_good" in rows and rows["epsilon_good"].notna().any():
        sentence += (
            f", and named an ε-good arm in {int(rows['epsilon_good'].sum())} of {len(rows)} trials"
        )
    return f"{sentence}."


def warnings(results: Results) -> list[str]:
    """Every row that is not `ok`, or is in doubt. Rows with one reason share a line."""
    lines, table = [], results.table
    troubled = table[(table["status"] != "ok") | (table["warnings"] != "")]
    # The detail of an estimate says how it was made. Only that of a refusal is a reason.
    reasons = troubled["warnings"].where(troubled["warnings"] != "", troubled["detail"])
    methods: dict[tuple[str, str, str], list[str]] = {}
    for (cell, method, status, reason), rows in troubled.groupby(
        ["cell", "method", "status", reasons], sort=False
    ):
        where = f"{'trials' if len(rows) > 1 else 'trial'} {_ranges(rows['trial'].tolist())}"
        if "group" in rows and rows["group"].notna().all():
            names = ", ".join(run_name(row) for _, row in rows[:10].iterrows())
            where += f" (group {names}{', …' if len(rows) > 10 else ''})"
        where += f" at {cell_title(results, cell)}" if results.varying else ""
        methods.setdefault((status, where, reason), []).append(method)
    for (status, where, reason), (method, *others) in methods.items():
        verdict = {"mismatch": "finds a mismatch", "ok": "is in doubt"}.get(status, f"is {status}")
        likewise = f" (likewise {', '.join(others)})" if others else ""
        lines.append(f"{method} {verdict} in {where}{likewise}: {reason}")
    if "hit_horizon" in results.table:
        for cell, rows in results.table[results.table["hit_horizon"].eq(True)].groupby(
            "cell", sort=False
        ):
            trials = _ranges(sorted(set(rows["trial"])))
            lines.append(
                f"the learner hit its horizon in trials {trials} at {cell_title(results, cell)}"
            )
    if (missing := _rows_asked_for(results) - len(results.table)) > 0:
        lines.append(
            f"{missing} rows are missing; repeat the command on this folder to compute them"
        )
    lines += [
        f"the cells of this folder were computed with different versions of {name}; "
        f"repeat their commands with recompute={name}"
        for name in _mixed_plugins(results)
    ]
    versions = dict.fromkeys(x["versions"]["irlbench"] for x in results.manifest["commands"])
    if len(versions) > 1:
        lines.append(
            f"irlbench {' and '.join(versions)} wrote to this folder, and finished rows are never "
            "computed again; choose a new folder for the results of one version"
        )
    return lines


def _mixed_plugins(results: Results) -> list[str]:
    """Those whose file has had several contents."""
    contents: dict[tuple[str, str], set[str]] = {}
    for entry in all_entries(results.manifest):
        for key in (key for key in entry["inputs"] if key.endswith("_file")):
            plugin = entry["settings"][key.removesuffix("_file")], entry["settings"][key]
            contents.setdefault(plugin, set()).add(entry["inputs"][key])
    return [name for (name, _), hashes in contents.items() if len(hashes) > 1]


def _rows_asked_for(results: Results) -> int:
    return sum(
        cell["trials"] * len(cell["yardsticks"])
        + sum(x["trials"] for x in cell["estimators"].values())
        for cell in results.manifest["cells"].values()
    )


def _ranges(numbers: list[int]) -> str:
    present = set(numbers)
    starts = [number for number in numbers if number - 1 not in present]
    ends = [number for number in numbers if number + 1 not in present]
    return ", ".join(f"{a}" if a == b else f"{a}-{b}" for a, b in zip(starts, ends, strict=True))
