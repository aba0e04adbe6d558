"""`report.html`: one page that needs no other file and no network."""

import base64
from collections.abc import Mapping
from importlib.resources import files
from shlex import join

import jinja2

from irlbench.report.findings import Findings, Table
from irlbench.report.summary import warnings
from irlbench.store.results import Results

MOST_ROWS = 400
MOST_WARNINGS = 100


def page(results: Results, findings: Findings, images: Mapping[str, bytes]) -> str:
    """`images` holds each picture's PNG, by name."""
    source = (files("irlbench.report") / "page.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    commands = results.manifest["commands"]
    return template.render(
        findings=findings,
        blocks=[x for x in findings.blocks if not isinstance(x, Table) or len(x.frame)],
        images={name: base64.b64encode(content).decode() for name, content in images.items()},
        warnings=warnings(results),
        commands=[
            join(["python", "-m", "irlbench", *command["arguments"]]) for command in commands
        ],
        versions=", ".join(f"{name} {number}" for name, number in commands[-1]["versions"].items()),
        most_rows=MOST_ROWS,
        most_warnings=MOST_WARNINGS,
    )
