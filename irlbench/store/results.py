"""A store's records, merged into tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from irlbench.core import InputError
from irlbench.core.arviz_import import import_arviz
from irlbench.core.estimate import WARNING_SEPARATOR
from irlbench.io.writing import write_table
from irlbench.store.folder import Store, is_whole, settings_of, varying_keys
from irlbench.store.labels import (
    method_labels,
    path_shortener,
    relabelled,
    telling_keys,
    with_versions,
    without_folders,
)
from irlbench.store.migrations import migrated

COLUMNS = (
    *("cell", "instance", "demonstrator", "view", "d", "n_arms", "phases", "seed", "trial"),
    *("rounds", "estimator", "sees", "status", "detail", "rel_error", "seconds", "method"),
    *("approximate", "noise_sd", "regret", "abs_error", "coverage_90", "max_z", "r_hat"),
    *("ess_bulk", "posterior", "ess_tail", "warnings", "label", "route", "caveats"),
)
MOST_SHOWN = 60
ESTIMATES = ("feature", "mean", "low", "high", "truth", "sd")
# The columns of `results.csv` that `estimates.csv` repeats.
OF_ROW = ("status", "scale_known", "group", "session")
WHOLE = ("d", "n_arms", "phases", "rounds")
MEASURED = (
    "rel_error",
    "seconds",
    "regret",
    "abs_error",
    "coverage_90",
    "max_z",
    "r_hat",
    "ess_bulk",
    "ess_tail",
)


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """`table` is `results.csv` and `estimates` is `estimates.csv`. `records` follows `table`.

    `varying` lists the settings that differ between cells.
    """

    folder: Path
    manifest: Mapping[str, Any]
    table: pd.DataFrame
    estimates: pd.DataFrame
    records: Sequence[Mapping[str, Any]]
    varying: list[str]

    @property
    def studied(self) -> list[str]:
        """The methods that a job named as its `estimator`."""
        entries = (
            e for cell in self.manifest["cells"].values() for e in cell["estimators"].values()
        )
        return list(dict.fromkeys(entry["label"] for entry in entries if entry["studied"]))

    @property
    def learners(self) -> pd.DataFrame:
        """What `auto` compared, the best first for each log."""
        lines = []
        for index, record in enumerate(self.records):
            for line in record.get("learners", []):
                row = self.table.iloc[index]
                lines.append(
                    line | {key: row[key] for key in ("group", *self.varying) if key in row}
                )
        return pd.DataFrame(lines).drop_duplicates()

    @property
    def beliefs(self) -> pd.DataFrame:
        """What the learner believed as it went, in each kept trial."""
        parts = []
        for index, record in enumerate(self.records):
            if "beliefs" in record:
                row, keys = self.table.iloc[index], ("cell", "trial", "method", *OF_ROW[1:])
                labels = {key: row[key] for key in (*keys, *self.varying) if key in row}
                parts.append(pd.DataFrame(record["beliefs"]).assign(**labels))
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    def labelled(self) -> "Results":
        """The results as a report shows them: each method under its label, and files by name alone."""
        shorten = path_shortener(self.manifest)

        def shown(frame: pd.DataFrame) -> pd.DataFrame:
            frame = frame.assign(method=frame["label"])
            texts = (key for key in frame if key != "posterior" and frame[key].dtype.kind == "O")
            return frame.assign(
                **{key: frame[key].map(shorten, na_action="ignore") for key in texts}
            )

        manifest, table = shorten(relabelled(self.manifest)), shown(self.table)
        failed = table["status"] == "failed"
        table.loc[failed, "detail"] = table.loc[failed, "detail"].map(without_folders)
        return replace(self, manifest=manifest, table=table, estimates=shown(self.estimates))

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self._overview().to_string(max_rows=MOST_SHOWN)}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._heading())}</p>{self._overview().to_html(max_rows=MOST_SHOWN)}"

    def _heading(self) -> str:
        return f"{len(self.table):,} rows of results in {self.folder}"

    def _overview(self) -> pd.DataFrame:
        keys = [*telling_keys(self.manifest), "label"]
        rows = self.table.assign(
            ok=self.table["status"] == "ok", warned=self.table["warnings"] != ""
        )
        columns = {"trials": ("trial", "size"), "ok": ("ok", "sum"), "warned": ("warned", "sum")}
        columns["mean error"] = ("rel_error", "mean")
        lines = rows.groupby(["cell", "label"], sort=False).agg(**columns).reset_index()
        for key in keys[:-1]:
            lines[key] = [str(self.settings(cell).get(key)) for cell in lines["cell"]]
        return lines.set_index(keys).drop(columns="cell").dropna(axis=1, how="all")

    def cells(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """Each cell's hash, with its rows."""
        return iter(self.table.groupby("cell", sort=False))

    def rows(self, cell: str) -> pd.DataFrame:
        """Those of one cell."""
        return self.table[self.table["cell"] == cell]

    def parts(self, *swept: str) -> dict[str, pd.DataFrame]:
        """The rows of each part of the experiment, or of each that varies one of these settings."""
        cells: dict[str, list[str]] = {}
        for key, cell in self.manifest["cells"].items():
            for name in cell["parts"]:
                cells.setdefault(name, []).append(key)
        return {
            name: self.table[self.table["cell"].isin(keys)]
            for name, keys in cells.items()
            if not swept
            or any(len({str(self.settings(x).get(y)) for x in keys}) > 1 for y in swept)
        }

    @staticmethod
    def runs(rows: pd.DataFrame) -> pd.DataFrame:
        """One row for each simulated run that ended: that of `pooled`, which holds its summary."""
        return rows[(rows["method"] == "pooled") & (rows["status"] == "ok")]

    def records_of(self, rows: pd.DataFrame) -> list[Mapping[str, Any]]:
        """The stored record of each of these rows."""
        return [self.records[index] for index in rows.index]

    def run_summaries(self, rows: pd.DataFrame) -> list[Mapping[str, Any]]:
        """What was noted of each simulated run among these rows."""
        return [record["facts"] for record in self.records_of(rows) if "facts" in record]

    def posterior(
        self, trial: int = 0, estimator: str | None = None, cell: str | None = None
    ) -> Any:
        """A kept posterior, opened by ArviZ. The defaults are the method under study and the only cell."""
        row = self.row(trial, estimator, cell)
        path = self.folder / self._kept(row)
        if not is_whole(self.folder, self.records[row.name]):
            raise InputError(
                f"{path} is missing or damaged; repeat the run's command to make it again"
            )
        return import_arviz().from_netcdf(path)

    def row(
        self, trial: int = 0, estimator: str | None = None, cell: str | None = None
    ) -> pd.Series:
        """One row. The defaults are as for `posterior`."""
        rows, method = self.table if cell is None else self.rows(cell), estimator or self.studied[0]
        named = rows["method"] == method
        rows = rows[(rows["trial"] == trial) & (named if named.any() else rows["label"] == method)]
        if len(rows) != 1:
            found = f"rows in {len(rows)} cells; name one with cell=" if len(rows) else "no row"
            raise InputError(f"trial {trial} of {method} has {found}")
        return rows.iloc[0]

    @staticmethod
    def _kept(row: pd.Series) -> str:
        if pd.isna(row["posterior"]):
            raise InputError(
                f"trial {row['trial']} of {row['method']} kept no draws; see `keep`, or replay it"
            )
        return str(row["posterior"])

    def settings(self, cell: str) -> Mapping[str, Any]:
        """A cell's, under their keys on the command line."""
        return self.manifest["cells"][cell]["settings"]


def load_results(store: Store) -> Results:
    """Whatever records the store holds so far."""
    manifest = with_versions(store.manifest())
    varying = varying_keys([cell["settings"] for cell in manifest["cells"].values()])
    swept = list(dict.fromkeys([*manifest["swept"], *varying]))
    rows, estimates, records = [], [], []
    for place, settings, record in _records(store, manifest):
        labels = place | {key: settings.get(key) for key in swept if key not in place}
        known = {key: settings.get(key) for key in COLUMNS}
        rows.append(known | {"instance": settings.get("instance", "data")} | labels | record["row"])
        rows[-1]["warnings"] = WARNING_SEPARATOR.join(record["row"]["warnings"])
        records.append(record)
        values = record.get("estimates", {"feature": []})
        for index in range(len(values["feature"])):
            keys = dict.fromkeys([*ESTIMATES, *values])
            cells = {key: values[key][index] if values.get(key) else None for key in keys}
            of_row = {key: record["row"][key] for key in OF_ROW if key in record["row"]}
            estimates.append(labels | cells | of_row)
    table = _frame(rows, COLUMNS).astype(
        dict.fromkeys(WHOLE, "Int64") | dict.fromkeys(MEASURED, float)
    )
    first = ("cell", "trial", "estimator", *ESTIMATES, "method", "label", *OF_ROW[:2])
    by_feature = _frame(estimates, first)
    turned = [key for key in by_feature if key.startswith(("direction", "difference", "wider"))]
    by_feature = by_feature.astype(dict.fromkeys([*ESTIMATES[1:], *turned], float))
    return Results(store.folder, manifest, table, by_feature, records, varying)


def merged_files(results: Results) -> dict[str, pd.DataFrame]:
    """Give `results.csv`, `estimates.csv` and, if they have rows, `learners.csv` and `beliefs.csv`."""
    files = {"results.csv": results.table, "estimates.csv": results.estimates}
    others = {"learners.csv": results.learners, "beliefs.csv": results.beliefs}
    return files | {name: frame for name, frame in others.items() if len(frame)}


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    """As CSV, with missing values empty."""
    cells = frame.astype(object).where(frame.notna(), None)
    write_table(path, list(frame.columns), cells.itertuples(index=False))


def _records(store: Store, manifest: Mapping[str, Any]) -> Iterator[tuple[dict, dict, Mapping]]:
    shown = method_labels(manifest)
    for key, cell in manifest["cells"].items():
        methods = {entry["label"]: settings_of(entry) for entry in cell["estimators"].values()}
        methods |= {name: {"estimator": name} for name in cell["yardsticks"]}
        for trial in range(cell["trials"]):
            for label, settings in methods.items():
                record = store.read_record(key, trial, label)
                if record is not None:
                    names = {"estimator": settings["estimator"], "method": label}
                    names["label"] = shown.get((key, label), label)
                    yield (
                        {"cell": key, "trial": trial, **names},
                        cell["settings"] | settings,
                        migrated(record, cell["settings"]),
                    )


def _frame(rows: list[dict[str, Any]], first: tuple[str, ...]) -> pd.DataFrame:
    columns = dict.fromkeys([*first, *(key for row in rows for key in row)])
    return pd.DataFrame(rows, columns=list(columns))
