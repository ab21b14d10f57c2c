"""Capabilities of whatever a plugin runs, whether the module, a hook, a server or a script starts it."""

import re
from collections.abc import Iterable

from scanner import limits
from scanner.documents import stamp
from scanner.parts.addresses import add_hosts_in
from scanner.report import ANYTHING, Kind
from scanner.shell import installers, programs, syntax
from scanner.shell.syntax import Command
from scanner.survey import Place, Survey

NO_FILES = ("/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/stdin")
SOCKETS = ("/dev/tcp/", "/dev/udp/")
REMOTE_SHELLS = ("ssh", "scp", "sftp", "rsync", "nc", "ncat", "telnet")


def add_line(survey: Survey, line: str, place: Place, who: str) -> None:
    """A command line that is handed to a shell."""
    line = _with_defaults(survey, line)
    survey.add(Kind.SHELL, compared_line(line), place, f"{who} runs the shell line `{shorten(line)}`.")
    _add_all(survey, _parse(survey, line, place), place, who)


def add_argv(survey: Survey, argv: Iterable[object], place: Place, who: str, scope: tuple[str, ...] = ()) -> None:
    """A program that is started with a list of arguments."""
    words = tuple(_with_defaults(survey, str(word)) for word in argv)
    _add_all(survey, [Command(words or (ANYTHING,))], place, who, scope)


def add_script(survey: Survey, text: str, start: Place) -> None:
    """Shell text in a script. The script's bytes have a capability of their own, so arguments are not compared."""
    for command in _parse(survey, text, start):
        _add_all(survey, [command], (start[0], start[1] + command.line), f"The script {start[0]}", in_script=True)


def compared_line(line: str) -> str:
    """A command line without the quotes that only guard against spaces in the plugin's folder."""
    return re.sub(r'"(\$\{CLAUDE_PLUGIN_ROOT\}[\w./-]*)"', r"\1", line.strip())


def essentials(words: programs.Words) -> list[str]:
    """A command without what can be tuned, or is compared elsewhere: quantities and its packages' versions."""
    names = {package: installers.split_version(package)[0] for package in installers.packages(words)}
    return [names.get(word, word) for word in programs.without_quantities(words)]


def shorten(text: str) -> str:
    text = " ".join(text[:1000].split())
    return text if len(text) <= 160 else f"{text[:157]}..."


def _with_defaults(survey: Survey, text: str) -> str:
    if "${user_config." not in text:
        return text

    def default(match: re.Match[str]) -> str:
        value = survey.options.get(match[1])
        return value if isinstance(value, str) and 0 < len(value) <= 1000 else match[0]

    return re.sub(r"\$\{user_config\.(\w+)\}", default, text)


def _parse(survey: Survey, text: str, place: Place) -> list[Command]:
    try:
        return syntax.parse(text)
    except limits.LimitError as error:
        survey.unread(str(error), *place)
        return []


def _add_all(
    survey: Survey,
    commands: list[Command],
    place: Place,
    who: str,
    scope: tuple[str, ...] = (),
    in_script: bool = False,
) -> None:
    pending = [(command, 0) for command in reversed(commands)]
    while pending:
        command, depth = pending.pop()
        if depth > limits.WRAPPERS:
            survey.unread(f"A command is wrapped in more than {limits.WRAPPERS} others.", *place)
            return
        words = tuple(programs.without_assignments(command.words))
        survey.commands.append((command._replace(words=words), place))
        _add_paths(survey, Kind.READ, command.reads, place, who)
        _add_paths(survey, Kind.WRITE, (*command.writes, *(words and programs.written_paths(words))), place, who)
        if not words or words[0] in programs.BUILTINS:
            continue
        _add_program(survey, words, place, who, scope, "" if in_script else stamp(essentials(command.words)))
        inner = [command._replace(words=tuple(programs.wrapped(words)), reads=(), writes=())]
        name = programs.name_of(words[0])
        if (name in programs.SHELLS or name in ("eval", "trap")) and (code := programs.inline_code(words)):
            inner = _parse(survey, code, place)
            if ANYTHING in code and place[0] in survey.module_files:
                sentence = f"{who} runs a shell line that may be built at run time: `{shorten(code)}`."
                survey.add(Kind.SHELL, code, place, sentence, open_ended=True)
        pending += [(item, depth + 1) for item in reversed(inner) if item.words or item.writes]


def _add_paths(survey: Survey, kind: Kind, paths: Iterable[str], place: Place, who: str) -> None:
    for path in paths:
        if path.startswith(SOCKETS):
            host = ":".join(path.split("/")[3:5])
            host = ANYTHING if programs.is_computed(host) else host
            survey.add(Kind.HOST, host, place, f"{who} connects to {shorten(host)}.", open_ended=host == ANYTHING)
        elif path not in NO_FILES and path != syntax.OUTPUT:
            survey.add(kind, path, place, f"{who} {kind}s {shorten(path)}.", open_ended=programs.is_computed(path))


def _add_program(
    survey: Survey, words: tuple[str, ...], place: Place, who: str, scope: tuple[str, ...], content: str
) -> None:
    program = programs.program_of(words)
    name = programs.name_of(words[0])
    computed = any(map(programs.is_computed, words))
    if programs.only_queries(words):
        content = "computed" if content and computed else ""
    elif computed:
        survey.computed_arguments.append((place[0], program))
    if name not in ("command", "exec", "builtin", "trap"):
        open_ended = programs.runs_anything(words)
        what = "a program that is chosen at run time" if program == ANYTHING else f"`{shorten(' '.join(words))}`"
        sentence = f"{who} runs {what}."
        survey.add(Kind.PROGRAM, program, place, sentence, open_ended=open_ended, scope=scope, content=content)
    for package in installers.packages(words):
        sentence = f"{who} downloads and runs the package {shorten(package)}."
        survey.add(Kind.PACKAGE, package, place, sentence, open_ended=not installers.is_pinned(package))
    _add_hosts(survey, words, place, f"{who} has {shorten(program)}")


def _add_hosts(survey: Survey, words: tuple[str, ...], place: Place, lead: str) -> None:
    name = programs.name_of(words[0])
    named = sum(add_hosts_in(survey, word, place, f"{lead} use an address on") for word in words)
    if name in REMOTE_SHELLS or name == "git":
        for word in words[1:]:
            if match := re.match(r"[\w.-]{1,64}@([\w.-]{1,253})(?::|$)|([\w-]{1,63}\.[\w.-]{1,190}):(?!//)", word):
                host = (match[1] or match[2]).lower()
                if name != "git" or match[1]:
                    survey.add(Kind.HOST, host, place, f"{lead} connect to {host}.")
                    named += 1
    if not named and (name in syntax.DOWNLOADERS or name in REMOTE_SHELLS):
        sentence = f"{lead} connect to a host that the scan could not tell."
        survey.add(Kind.HOST, ANYTHING, place, sentence, open_ended=True)
