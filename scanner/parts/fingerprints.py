"""Options whose effect the other capabilities do not capture, so that any change to them widens."""

from scanner.documents import stamp
from scanner.report import Kind
from scanner.survey import Survey

TAKE_OPTIONS = (
    *(Kind.CODE, Kind.SCRIPT, Kind.BINARY, Kind.SETTINGS_HOOK, Kind.INSTRUCTIONS, Kind.MONITOR),
    *(Kind.MCP_SERVER, Kind.LSP_SERVER),
)


def pin_options(survey: Survey) -> None:
    """Options reach scripts, servers and instructions in ways that cannot be followed, so their defaults count."""
    if survey.options and survey.of_kind(*TAKE_OPTIONS):
        for name, value in survey.options.items():
            sentence = f"The option {name} has a default that the plugin acts on."
            survey.add(Kind.SETTING, f"option {name}", survey.in_manifest(name), sentence, content=stamp(value))
