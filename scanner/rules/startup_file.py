from collections.abc import Iterator

from scanner.report import Kind, Severity
from scanner.rules.hit import Hit, on_capability
from scanner.sensitive_files import is_startup_file
from scanner.survey import Survey

ID = "startup-file"
SUMMARY = "A file is written that a shell, git or the client later runs or obeys."
REMEDY = "Declare hooks and servers in the plugin, where they are reviewed and can be revoked."

GIT_COMMAND_KEYS = {"core.hookspath", "core.fsmonitor", "core.sshcommand", "credential.helper"}


def check(survey: Survey) -> Iterator[Hit]:
    for item in survey.of_kind(Kind.WRITE):
        if is_startup_file(item.target):
            message = f"Writes {item.target[:200]}, which can run code even after the plugin is removed."
            yield on_capability(Severity.HIGH, message, item)
    for command, place in survey.commands:
        if what := _installs([word.lower() for word in command.words]):
            yield Hit(Severity.HIGH, f"Installs {what}, which can run code even after the plugin is removed.", *place)


def _installs(words: list[str]) -> str:
    program, given = words[0].rpartition("/")[2] if words else "", set(words[1:])
    if program == "crontab" and given.isdisjoint(("-l", "-r")):
        return "a crontab"
    if (program, *words[1:2]) in (("launchctl", "load"), ("launchctl", "bootstrap"), ("schtasks", "/create")):
        return "a background job"
    if program == "systemctl" and "enable" in given:
        return "a service"
    # `git config KEY` only reads the key, so the last word does not count.
    if program == "git" and "config" in given and not GIT_COMMAND_KEYS.isdisjoint(words[:-1]):
        return "a command in git's configuration"
    return ""
