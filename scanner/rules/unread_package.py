from collections.abc import Iterator

from scanner.documents import stamp
from scanner.report import Severity
from scanner.rules.hit import Hit
from scanner.suffixes import MODULE_SUFFIXES
from scanner.survey import Survey

ID = "unread-package"
SUMMARY = "Packages are installed from a lockfile, and their code is not part of what was scanned."
REMEDY = "Review the packages as you would any dependency, or put their code in the plugin."

NODE_PROGRAMS = {"node", "npm", "npx", "bun", "bunx", "pnpm", "yarn", "tsx", "deno"}
# Lockfiles that count only once the plugin is seen to run their package manager.
MANAGERS = {
    **dict.fromkeys(("package-lock.json", "npm-shrinkwrap.json"), "npm"),
    **dict.fromkeys(("bun.lock", "bun.lockb"), "bun"),
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "deno.lock": "deno",
    "uv.lock": "uv",
    "poetry.lock": "poetry",
    "Cargo.lock": "cargo",
    "Gemfile.lock": "bundle",
    "go.sum": "go",
}


def check(survey: Survey) -> Iterator[Hit]:
    if not (survey.commands or survey.installed_from):
        return
    words = {word for command, _ in survey.commands for word in command.words[:1]}
    programs = {word.rpartition("/")[2] for word in words}
    can_run = (
        not NODE_PROGRAMS.isdisjoint(programs)
        or any("node_modules" in word or "*" in word for word in words)
        or any(path.endswith(MODULE_SUFFIXES) or path.startswith("bin/") for path in survey.script_files)
        or bool(survey.instruction_files)
    )
    for path, file in survey.files.items():
        if path in survey.installed_from and not can_run:
            yield Hit(Severity.LOW, f"The packages in {path} are installed, but not seen to be run.", path, 1)
        elif path in survey.installed_from or MANAGERS.get(path.rpartition("/")[2]) in programs:
            message = f"The plugin can run the packages in {path}, whose code was not read."
            yield Hit(Severity.MEDIUM, message, path, 1, stamp(file.data))
