"""`arms.csv` and `log.csv`, in both directions."""

from pathlib import Path
from typing import Any

import numpy as np

from irlbench.core import Arms, Demonstration, InputError
from irlbench.io.phase_logs import read_phase_log, write_phase_log
from irlbench.io.tables import read_table, write_table


def read_files(arms: Path, log: Path, learner: Any, noise_sd: float, view: str) -> Demonstration:
    known = read_arms(arms)
    return Demonstration(known, read_phase_log(log, known, learner), learner, noise_sd).seen_as(
        view
    )


def write_files(folder: Path, demonstration: Demonstration) -> None:
    arms = demonstration.arms
    rows = ([name, *vector] for name, vector in zip(arms.ids, arms.vectors.tolist(), strict=True))
    write_table(folder / "arms.csv", ["arm", *arms.features], rows)
    write_phase_log(folder / "log.csv", arms, demonstration.log)


def read_arms(path: Path) -> Arms:
    table = read_table(path, ["arm"])
    features = [name for key, name in table.names.items() if key != "arm"]
    if not features:
        raise InputError(f"{path} has no feature columns beside `arm`")
    first_row: dict[str, int] = {}
    for row, name in enumerate(table.text("arm")):
        if not name:
            raise table.error(row, "the arm has no id")
        if first_row.setdefault(name, row) != row:
            raise table.error(
                row, f"arm {name!r} is already on line {table.lines[first_row[name]]}"
            )
    vectors = np.column_stack([table.numbers(name) for name in features])
    return Arms(vectors, tuple(first_row), tuple(features))
