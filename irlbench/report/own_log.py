"""What a user's own log gives away."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from irlbench.report.findings import Picture, Table
from irlbench.report.style import look, panels, shared_legend
from irlbench.report.summary import varying_columns
from irlbench.store.results import Results

MOST_GROUPS_TOLD = 5
NO_SCALE = (
    "The log cannot show θ's length, and nothing stated fixes it, so the answer is its direction."
)
INTERVAL = "low and high bound a 90% interval."
WIDER = (
    "The wider columns are from an approximate model that takes all that was stated for guesses."
)
NOTES = {
    "direction": (
        "θ's direction",
        "θ less any part that is common to all of a round's offers, scaled to the norm 1.",
    ),
    "difference": (
        "What tells the arms apart",
        "θ less the part that is common to all of a round's offers, which no choice shows. With a "
        "model for each arm, that is each arm's θ less the mean over the arms.",
    ),
    "population": ("The population's θ", ""),
    "drivers": (
        "Which features drive the choices",
        "A feature's weight times its spread among a round's offers, over the spread of their mean "
        "rewards. It depends on no unit.",
    ),
    "learners": (
        "Which learner fits",
        "The evidence is the chance of the choices, with θ and the settings integrated out by "
        "Laplace's method. The probabilities are among these learners alone.",
    ),
    "settings": ("The inferred settings", "The posterior's medians, under the likeliest model."),
    "theta": ("θ by feature", ""),
    "unidentified": (
        "Directions that the log cannot identify",
        "Along these, the posterior keeps most of the prior's spread, so the answer is the prior's.",
    ),
    "best_arms": (
        "The likely best arms",
        "A gap is the best mean less the arm's own: under θ's direction, if nothing fixes its length.",
    ),
    "reading": ("How the files were read", ""),
    "suspects": (
        "Suspect rows",
        "These rows of the log disagree with the rest, and were set aside.",
    ),
}


def own_log_findings(results: Results) -> tuple[list[str], list[Table | Picture]]:
    """The headline and the blocks."""
    rows = results.table[results.table["method"].isin(results.studied)]
    lines: dict[str, list[Mapping[str, Any]]] = {name: [] for name in NOTES}
    growths, told = {}, []
    for (_, row), record in zip(rows.iterrows(), results.records_of(rows), strict=True):
        place = varying_columns(results, row["cell"])
        place |= {key: row[key] for key in ("group", "session") if row.get(key)}
        place |= {"estimator": row["method"]} if len(results.studied) > 1 else {}
        values, summary = record.get("estimates", {}), record.get("insight", {})
        if values.get("mean") and record["row"].get("scale_known", True):
            columns = {
                key: values[key] for key in ("feature", "mean", "low", "high") if values[key]
            } | _wider(values, "wider")
            lines["theta"] += [place | line for line in pd.DataFrame(columns).to_dict("records")]
        if values.get("direction"):
            lead = "difference" if row["scale_known"] else "direction"
            columns = {"feature": values["feature"], "mean": values[lead]}
            columns |= {end: values[f"{lead}_{end}"] for end in ("low", "high")}
            columns |= _wider(values, f"wider_{lead}")
            if lead == "direction" or has_common_part(values):
                lines[lead] += [place | line for line in pd.DataFrame(columns).to_dict("records")]
        for name in ("unidentified", "best_arms", "drivers"):
            lines[name] += [place | line for line in summary.get(name, [])]
        # A group's sessions share these, so its first session gives them.
        of_group = {key: value for key, value in place.items() if key != "session"}
        if of_group not in told and (summary or record.get("learners")):
            told.append(of_group)
            lines["settings"] += [of_group | line for line in summary.get("settings", [])]
            lines["learners"] += [of_group | line for line in record.get("learners", [])]
        shared = {key: value for key, value in place.items() if key != "group"}
        population = [shared | line for line in summary.get("population", [])]
        lines["population"] += [line for line in population if line not in lines["population"]]
        lines["suspects"] += [place | {"row": text} for text in record.get("suspects", [])]
        if len(summary.get("growth", ())) > 1:
            growths[" ".join(map(str, place.values()))] = summary["growth"]
    notes: dict[str, None] = {}
    for entry in results.manifest["cells"].values():
        reading = entry.get("reading", {"columns": [], "notes": []})
        shown = (
            {key.replace("_", " "): x for key, x in line.items() if x}
            for line in reading["columns"]
        )
        lines["reading"] += [line for line in shown if line not in lines["reading"]]
        notes |= dict.fromkeys(reading["notes"])
    tables: list[Table | Picture] = [_table(name, pd.DataFrame(lines[name])) for name in NOTES]
    tables = [replace(x, note=" ".join(notes)) if x.name == "reading" else x for x in tables]
    records = results.records_of(rows)
    headline = _many(rows, records) if len(rows) > 1 else _one(rows.iloc[0], records[0])
    of_direction = any(
        line.get("of_direction", "scale_known" in rows) for x in growths.values() for line in x
    )
    return headline, tables + ([_growth(growths, of_direction)] if growths else [])


def _table(name: str, frame: pd.DataFrame) -> Table:
    title, note = NOTES[name]
    notes = [note]
    if "low" in frame and frame["low"].notna().any():
        notes.append(INTERVAL)
    if "wider mean" in frame:
        notes.append(WIDER)
    return Table(name, title, frame, " ".join(notes).strip())


def _wider(values: Mapping[str, Any], key: str) -> dict[str, Any]:
    names = {"wider mean": key, "wider low": f"{key}_low", "wider high": f"{key}_high"}
    return {name: values[stored] for name, stored in names.items() if stored in values}


def scale_sentence(row: Mapping[str, Any]) -> str:
    """Say what θ's length rests on, if a stored row knows."""
    if not row.get("scale_known", True):
        return NO_SCALE
    return f"θ's length rests on {row['rests_on']}." if row.get("rests_on") else ""


def has_common_part(values: Mapping[str, Any]) -> bool:
    """Whether some part of an estimate moves all of a round's offers alike."""
    return not np.allclose(values["difference"], values["mean"], rtol=1e-6, atol=0)


def _one(row: pd.Series, record: Mapping[str, Any]) -> list[str]:
    if row["status"] != "ok":
        return [f"{row['method']} ended as {row['status']}, for the reason below."]
    learner = record["learners"][0]["learner"] if record.get("learners") else row["demonstrator"]
    sentences = [f"The log of {row['rounds']:,} rounds passes the checks against {learner}."]
    if record.get("unchecked"):
        sentences = [
            f"{row['method']} does not check the log of {row['rounds']:,} rounds against {learner}."
        ]
    if record.get("suspects"):
        sentences = [
            f"The log fits {row['demonstrator']} without its suspect rows ({len(record['suspects'])})."
        ]
    if record["row"]["warnings"]:
        sentences = [f"Treat θ with care: {warning}." for warning in record["row"]["warnings"]]
    summary = record.get("insight", {})
    if record.get("learners"):
        chance = _chance(record["learners"][0]["probability"])
        sentences.append(
            f"Of {len(record['learners'])} learners, {learner} fits best, with a probability of {chance}."
        )
    sentences += filter(None, [scale_sentence(record["row"])])
    if pd.notna(row.get("predicts")):
        sentences.append(
            f"Fitted without the log's last fifth, it predicts {row['predicts']:.0%} of the choices "
            f"there, where the commonest choice gets {row['predicts_chance']:.0%}."
        )
    clear = [line for line in summary.get("drivers", []) if line["low"] * line["high"] > 0]
    if clear:
        names = (f"{x['feature']} ({'for' if x['effect'] > 0 else 'against'})" for x in clear[:3])
        sentences.append(f"The choices are driven most by {', '.join(names)}.")
    if "best_arms" in summary:
        if "unidentified" in summary:
            narrowed = row["d"] - len(summary["unidentified"])
            sentences.append(f"It narrows θ in {narrowed} of {row['d']} directions.")
        best = summary["best_arms"][0]
        chance = _chance(best["probability best"])
        sentences.append(
            f"The likeliest best arm is {best['arm']}, with a probability of {chance}."
        )
    if pd.notna(row.get("iota_low")):
        sentences.append(
            f"The counts allow ι from {row['iota_low']:.4g} to {row['iota_high']:.4g}, and δ from "
            f"{row['delta_low']:.2g} to {row['delta_high']:.2g}."
        )
    if row["detail"]:
        sentences.append(f"Note: {row['detail']}.")
    return sentences


def _chance(share: float) -> str:
    """A finite number of draws cannot show certainty."""
    return "over 99%" if share > 0.99 else f"{share:.0%}"


def _many(rows: pd.DataFrame, records: Sequence[Mapping[str, Any]]) -> list[str]:
    sentences = []
    for method, own in rows.groupby("method", sort=False):
        counts = ", ".join(
            f"{count} {status}" for status, count in own["status"].value_counts().items()
        )
        noun = "demonstrations" if len(own) > 1 else "demonstration"
        sentences.append(f"{method}, on {len(own)} {noun}: {counts}.")
    if "group" in rows and rows["group"].is_unique and len(rows) <= MOST_GROUPS_TOLD:
        sentences += [
            f"{row['group']}: {' '.join(_one(row, record))}"
            for (_, row), record in zip(rows.iterrows(), records, strict=True)
        ]
    if (rows["status"] == "mismatch").any():
        sentences.append("A mismatch does not mean that nothing leaks.")
    return sentences


def _growth(growths: Mapping[str, list[Mapping[str, float]]], of_direction: bool) -> Picture:
    figure, (axis,) = panels(1)
    for name, growth in growths.items():
        frame = pd.DataFrame(growth)
        axis.plot(frame["rounds"], frame["spread"], **look(name[:40], [x[:40] for x in growths]))
    if len(growths) > 1:
        shared_legend(figure)
    spread = "posterior spread of θ's direction" if of_direction else "posterior spread of θ"
    axis.set(xscale="log", yscale="log", xlabel="rounds of the log used", ylabel=spread)
    note = (
        "The root mean square distance of the draws from their mean, when the log is cut short. "
        "The inferred settings are held at their medians."
    )
    return Picture("growth", "Certainty grows with the log", figure, note)
