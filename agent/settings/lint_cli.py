"""`modgate lint`: the linter for hand-written managed settings."""

import argparse
import json
import stat
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agent.protocol.report import clean_text
from agent.settings.lint import accepted, errors, lint
from agent.settings.locations import DROP_IN_FOLDER, MAIN_FILE
from agent.settings.merge import (
    MAX_SETTINGS_BYTES,
    ONLY,
    Settings,
    SettingsError,
    merge,
    read,
    sec_default_options,
    settings_files,
)
from agent.settings.problem import Problem

# The client checks these in each file, so a later file cannot mend them.
_OF_ONE_FILE = ("wrong-type", "bad-option-value", "not-boolean")
_JUDGED_ON_READING = ("empty", "too-large")


def main(argv: list[str]) -> int:
    """Exits 0 with no errors, 1 with some, and 2 on wrong usage. `argv` starts with the command's name."""
    parser = argparse.ArgumentParser(
        prog="modgate lint",
        description="Find managed settings that Claude Code accepts and does not enforce. Files merge in the order "
        f"given. A folder, its {MAIN_FILE} or one of its drop-ins stands for all of that folder's files.",
    )
    parser.add_argument("paths", metavar="FILE", nargs="+", type=Path)
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    parser.add_argument("--format", choices=("text", "json"), default="text")
    args = parser.parse_args(argv[1:])
    try:
        files = list(dict.fromkeys(file for path in args.paths for file in _files(path)))
        problems = lint_files(files)
    except OSError as error:
        print(f"modgate lint: {error}", file=sys.stderr)
        return 2
    if args.format == "json":
        print(json.dumps({"files": list(map(str, files)), "problems": list(map(vars, problems))}, indent=2))
    else:
        for problem in problems:
            print(clean_text(f"{problem.severity}: {problem} [{problem.code}]", 1000))
        count = len(errors(problems))
        print(f"{count} error(s) and {len(problems) - count} warning(s) in {len(files)} file(s).")
    return 1 if (problems if args.strict else errors(problems)) else 0


def lint_files(files: list[Path]) -> list[Problem]:
    documents, problems = {}, []
    for path in files:
        try:
            document, repeated = _read(path)
        except SettingsError as error:
            problems.append(Problem("bad-file", str(path), f"It {error}, so the client does not start."))
            continue
        problems += [Problem("repeated-key", key, f"Given twice in {path}; only the last counts.") for key in repeated]
        problems += _modes(path)
        problems += [problem for problem in lint(document) if problem.code in _OF_ONE_FILE]
        documents[path] = document
    if any(documents.values()):
        documents = {path: accepted(document) for path, document in documents.items()}
        whole = lint(merge(documents.values()), _read_catalog)
        problems += [
            *_only_turned_off(documents),
            *(problem for problem in whole if problem.code not in _JUDGED_ON_READING),
        ]
    elif documents:
        problems += lint({})
    return list(dict.fromkeys(problems))


def _files(path: Path) -> list[Path]:
    path.stat()
    path = path.absolute()
    if path.is_dir():
        return settings_files(path.parent if path.name == DROP_IN_FOLDER else path) or [path / MAIN_FILE]
    siblings = settings_files(path.parent.parent if path.parent.name == DROP_IN_FOLDER else path.parent)
    return siblings if path in siblings else [path]


def _modes(path: Path) -> Iterator[Problem]:
    """An error under the names that the client reads. Elsewhere it may be a draft, not yet installed."""
    in_drop_ins = path.parent.name == DROP_IN_FOLDER
    message = "Not readable by all, so other users' clients run without it. Use mode {}."
    if not path.stat().st_mode & stat.S_IROTH and path.is_file():
        installed = in_drop_ins or path.name == MAIN_FILE
        yield Problem("unreadable", str(path), message.format("0644"), "error" if installed else "warning")
    if in_drop_ins and path.parent.stat().st_mode & 0o005 != 0o005:
        yield Problem("unreadable", str(path.parent), message.format("0755"))
    if path.stat().st_mode & stat.S_IWOTH and sys.platform != "win32":
        yield Problem("writable", str(path), "Any user can change it, and the client does not check.", "warning")


def _read(path: Path) -> tuple[Settings, list[str]]:
    """The settings, and the keys that an object gives more than once."""
    repeated: list[str] = []

    def make_object(pairs: list[tuple[str, Any]]) -> Settings:
        repeated.extend(key for key, count in Counter(key for key, _ in pairs).items() if count > 1)
        return dict(pairs)

    return read(path, make_object), repeated


def _only_turned_off(documents: dict[Path, Settings]) -> Iterator[Problem]:
    values = {path: options[ONLY] for path, doc in documents.items() if ONLY in (options := sec_default_options(doc))}
    turned_on = [path for path, value in values.items() if value]
    if not values or values[last := list(values)[-1]] is not False:
        return
    if turned_on:
        yield Problem("only-overridden", ONLY, f"{turned_on[-1]} turns it on, but {last} comes later and turns it off.")
    elif last.name != MAIN_FILE and documents[last].keys() == {"pluginConfigs"}:
        yield Problem("only-overridden", ONLY, f"Off is the default, so {last} can only undo an earlier file's true.")


def _read_catalog(path: str) -> str | None:
    try:
        catalog = Path(path)
        return (
            catalog.read_text("utf-8") if catalog.is_file() and catalog.stat().st_size <= MAX_SETTINGS_BYTES else None
        )
    except (OSError, ValueError):
        return None
