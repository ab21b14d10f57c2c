"""Code and options whose effect the other capabilities do not capture, so that any change to them widens."""

from collections.abc import Callable, Iterator

from scanner.documents import stamp
from scanner.report import Kind
from scanner.sensitive_files import is_obeyed_file
from scanner.survey import Survey

POWERFUL = (Kind.PROGRAM, Kind.SHELL, Kind.HOST, Kind.READ, Kind.WRITE, Kind.TOOL, Kind.MCP, Kind.COMMAND, Kind.SETTING)
TAKE_OPTIONS = (
    *(Kind.CODE, Kind.SCRIPT, Kind.BINARY, Kind.SETTINGS_HOOK, Kind.INSTRUCTIONS, Kind.MONITOR),
    *(Kind.MCP_SERVER, Kind.LSP_SERVER),
)
REASONS_SHOWN = 5


def pin_code(survey: Survey, entry: str, fingerprint: Callable[[], str]) -> None:
    """Where the module can come to do something new with no change to its capabilities."""
    if reasons := list(dict.fromkeys(_decisions(survey)))[:REASONS_SHOWN]:
        sentence = f"The module's code decides at run time: {'; '.join(reasons)}."
        survey.add(Kind.CODE, "module", (entry, 1), sentence, content=fingerprint())


def _decisions(survey: Survey) -> Iterator[str]:
    arguments = {word.rpartition("/")[2] for command, _ in survey.commands for word in command.words}
    for item in survey.of_kind(Kind.APPROVE, *POWERFUL):
        if item.file not in survey.module_files:
            continue
        target = item.target[:100]
        if item.kind is Kind.APPROVE:
            yield f"what its {target} hook approves"
        elif item.open_ended and item.kind in POWERFUL:
            yield f"the {item.kind} target {target}"
        elif item.kind is Kind.WRITE and (is_obeyed_file(item.target) or item.target.rpartition("/")[2] in arguments):
            yield f"what it writes to {target}"
    for file, program in survey.computed_arguments:
        if file in survey.module_files:
            yield f"the arguments of {program[:100]}"


def pin_options(survey: Survey) -> None:
    """Options reach scripts, servers and instructions in ways that cannot be followed, so their defaults count."""
    if survey.options and survey.of_kind(*TAKE_OPTIONS):
        for name, value in survey.options.items():
            sentence = f"The option {name} has a default that the plugin acts on."
            survey.add(Kind.SETTING, f"option {name}", survey.in_manifest(name), sentence, content=stamp(value))
