"""Write the tables of `keys.md`, from the settings' declarations and the comments of the main config."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from pkgutil import resolve_name

from irlbench.catalog import CATALOG, EXPERIMENTS, default_settings
from irlbench.core.settings import declarations
from irlbench.learners.stepwise.maximiser import FeatureMaximiser

DOCS = Path(__file__).parent
MARK = "<!-- `make keys` writes the rest. -->\n"
GROUPS = {
    "instance": "[The arms and θ](learners.md#instances), or [your own file](extend.md#an-instance).",
    "truth": "Where θ comes from. A `pair` is for [the lower bound](routes.md#lower-bounds), and with "
    "`misstated` the run differs from its stated settings.",
    "demonstrator": "[The learner](learners.md), or [your own file](extend.md#a-learner). For a log "
    "that is read, the default is [`elimination`](audit.md#a-log-of-phases). Reward learners maximise "
    "their reward, and the ridge learners among them are `linucb`, `lints`, `epsilon_greedy`, `softmax` "
    "and their presets.",
    "estimator": "[The estimator](routes.md#the-estimators) under study, or "
    "[your own file](extend.md#an-estimator).",
}
OTHER_KEYS = [
    ("experiment", "null", f"{', '.join(f'`{x}`' for x in EXPERIMENTS)}, or your own file."),
    ("hydra.run.dir", "outputs/…", "Where the results go. `hydra.sweep.dir` serves as well."),
    ("hydra/launcher", "basic", "[A launcher](study.md#launchers), whose settings are Hydra's."),
]


def class_of(kind: str, name: str) -> type:
    return resolve_name(f"irlbench.{CATALOG[kind][name]}")


def shown(value: object) -> str:
    return f"`{'null' if value is None else str(value).lower()}`"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def config_tables() -> str:
    found, section = [], ""
    for line in (DOCS.parent / "conf/config.yaml").read_text("utf-8").splitlines():
        section = line[:-1] + "." if re.fullmatch(r"\w+:", line) else section
        if row := re.fullmatch(r"( *)(\w+): (.*?)  # (.*)", line):
            found.append((section * bool(row[1]) + row[2], row[3], row[4]))
    rows = [[f"`{key}`", f"`{default}`", meaning] for key, default, meaning in found + OTHER_KEYS]
    data = [row for row in rows if row[0].startswith("`data.")]
    header, others = ["Key", "Default", "Meaning"], [row for row in rows if row not in data]
    return f"\n## The run\n\n{table(header, others)}\n## Data\n\n{table(header, data)}"


def owners(names: list[str], kind: str) -> str:
    families = {"all": list(CATALOG[kind])}
    if kind == "demonstrator":
        families["reward learners"] = [x for x in CATALOG[kind] if class_of(kind, x).maximises]
        families["ridge learners"] = [
            x for x in CATALOG[kind] if issubclass(class_of(kind, x), FeatureMaximiser)
        ]
    wordings = [", ".join(map(shown, names))]
    for family, members in families.items():
        more, less = (
            ", ".join(shown(x) for x in own if x not in others)
            for own, others in ((names, members), (members, names))
        )
        wordings.append(f"{more}, " * bool(more) + family + f" but {less}" * bool(less))
    return min(wordings, key=len)


def usual(defaults: dict[str, object]) -> str:
    """Give the commonest default, and then the others. `auto` has none of its own."""
    values = {name: shown(x) for name, x in defaults.items() if name != "auto"}
    first, *others = (value for value, _ in Counter(values.values()).most_common())
    having = {x: [shown(name) for name in values if values[name] == x] for x in others}
    return "; ".join([first, *(f"{x} for {', '.join(having[x])}" for x in others)])


def group_table(kind: str) -> str:
    defaults: dict[tuple[str, str], dict[str, object]] = defaultdict(dict)
    for name in CATALOG[kind]:
        own = class_of(kind, name)
        is_learner = kind == "demonstrator"
        declared = own().declared_settings if is_learner else declarations(own)
        for key, default in default_settings(kind, name).items():
            meaning = declared[key].describe() if is_learner else declared[key].meaning
            defaults[key, meaning][name] = default
    rows = [[f"`{kind}`", "", shown(next(iter(CATALOG[kind]))), GROUPS[kind]]]
    for (key, meaning), own in sorted(defaults.items(), key=lambda item: item[0][0]):
        rows.append([f"`{kind}.{key}`", owners(list(own), kind), usual(own), meaning])
    return f"\n## {kind.capitalize()}\n\n{table(['Key', 'Of', 'Default', 'Meaning'], rows)}"


def page() -> str:
    start = (DOCS / "keys.md").read_text("utf-8").partition(MARK)[0]
    return start + MARK + config_tables() + "".join(map(group_table, GROUPS))


if __name__ == "__main__":
    (DOCS / "keys.md").write_text(page(), "utf-8")
