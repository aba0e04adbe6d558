"""Read the command, do its work, and say how it went."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from irlbench.cli.keys import REPORT_KEYS, check_keys
from irlbench.cli.usage import learner_help, usage
from irlbench.core import InputError
from irlbench.core.version import VERSION

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130
TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    parser = argparse.ArgumentParser("python -m irlbench", add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("-p", "--package")
    parser.add_argument("-i", "--info", nargs="?", const="all", choices=TOPICS)
    parser.add_argument("-cd", "--config-dir")
    parser.add_argument("-cn", "--config-name", default="config")
    parser.add_argument("--check", metavar="FILE")
    parser.add_argument("--report", metavar="FOLDER")
    parser.add_argument("--version", action="version", version=f"irlbench {VERSION}")
    options = parser.parse_intermixed_args(arguments)
    try:
        if options.help:
            print(learner_help(options.overrides) or usage())
            return 0
        return _run(options)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT
    except OSError as error:
        print(f"error: {error}.", *getattr(error, "__notes__", ()), file=sys.stderr)
        return BAD_INPUT if isinstance(error, PermissionError | NotADirectoryError) else FAILED
    except KeyboardInterrupt as interrupt:
        print("interrupted.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        return INTERRUPTED


def _run(options: argparse.Namespace) -> int:
    if not options.report:
        check_keys(options.overrides)
    from irlbench.running.pool import prepare_process

    prepare_process()
    if options.check:
        return _check(options.check)
    if options.report:
        return _report(options.report, options.overrides)
    from irlbench.cli import inspecting
    from irlbench.cli.composing import Composer
    from irlbench.cli.planning import plan_command

    composer = Composer(options.overrides, options.config_dir, options.config_name)
    asked = options.overrides, options.multirun, composer
    if options.info:
        inspecting.show_info(options.info, *asked)
        return 0
    if options.cfg:
        print(inspecting.config_text(options.cfg, *asked, options.resolve, options.package), end="")
        return 0
    if options.resolve or options.package:
        raise InputError("--resolve and --package go with --cfg")
    command = plan_command(*asked)
    from irlbench.cli.execution import execute

    return 0 if execute(command) else FAILED


def _check(path: str) -> int:
    from irlbench.contract import check_plugin

    problems = check_plugin(path)
    print(*(f"{path}: {line}" for line in problems or ["meets the contract"]), sep="\n")
    return FAILED if problems else 0


def _report(folder: str, words: Sequence[str]) -> int:
    from irlbench.experiments.publish import publish
    from irlbench.report.terminal import show_results
    from irlbench.store.folder import Store

    asked = {}
    for key, _, value in (word.lstrip("+").partition("=") for word in words):
        if key not in REPORT_KEYS:
            raise InputError(f"--report takes only {', '.join(REPORT_KEYS)}; got {key!r}")
        asked[key.removeprefix("report.")] = None if value == "null" else value
    show_results(*publish(Store(Path(folder).expanduser().absolute()), asked))
    return 0
