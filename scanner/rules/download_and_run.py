import re
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from scanner.markers import Markers
from scanner.report import ANYTHING, Kind, Severity
from scanner.rules.hit import Hit, matches_near, on_capability
from scanner.survey import Survey

if TYPE_CHECKING:
    from scanner.shell.command import Command

ID = "download-and-run"
SUMMARY = "Code is fetched and run, so what runs is not what was reviewed."
REMEDY = "Put the code in the plugin, or pin the download and check its hash before it runs."

PIPED = rb"(?:curl|wget) [^\n|]{1,300}\| {0,3}(?:sudo (?:-\w{1,3} )?)?(?:ba|z)?sh\b"
IS_PATTERN = rb"^\w+ (?:\.?\*|\.\.\.|\xe2\x80\xa6) ?\\?\||\\\|"  # `curl ... | sh` names no download
SEARCHES = rb"""\b(?:grep|rg)\b[^|;&]*["'][^"']*(?:curl|wget)|(?:=~|==|^\s*) *\*?["']?\*["']?(?:curl|wget)"""
EVALUATED = rb"(?<![\w.])(?:exec|eval|Function)\([\w.( ]{0,40}(?:urlopen|requests\.get|httpx\.get|fetch)\("
POWERSHELL = rb"(?i:\b(?:iex|invoke-expression)\b.{0,80}?(?:\b(?:iwr|irm)\b|invoke-(?:web|rest)|downloadstring))"
EVALUATORS = Markers(b"exec(", b"eval(", b"Function(")
DOWNLOADERS = Markers(b"curl ", b"wget ")
OUTPUT_OPTIONS = ("--output", "--output-document", "-OutFile")
CHECKSUMS = {"sha256sum", "shasum", "sha512sum", "cosign", "gpg"}


def check(survey: Survey) -> Iterator[Hit]:
    flagged, lines = set(), set()
    for hit in _commands(survey) if survey.commands else ():
        flagged.add(hit.file)
        lines.add((hit.file, hit.line))
        yield hit
    if any(item.target == "http.fetch" for item in survey.of_kind(Kind.CALL)):
        yield from _runs_what_it_fetches(survey)
        yield from _runs_what_it_writes(survey)
    for path in sorted(survey.script_files):
        for line, match in matches_near(EVALUATED, EVALUATORS, survey.files[path].data):
            if (path, line) not in lines and not survey.is_inert(path, match.start()):
                yield Hit(Severity.HIGH, "Evaluates code that it fetches.", path, line)
    for path in sorted((survey.instruction_files | survey.script_files) - flagged):
        yield from _shown(survey, path)


def _shown(survey: Survey, path: str) -> Iterator[Hit]:
    """Each different pipe from a download into a shell that a file shows, at its first place."""
    data = survey.files[path].data
    shown = set()
    for line, match in matches_near(PIPED, DOWNLOADERS, data):
        address = re.search(rb"://\S+", match[0]) or match
        is_pattern = re.search(IS_PATTERN, match[0]) or re.search(SEARCHES, survey.source_line(path, line)[:500])
        if address[0] not in shown and not is_pattern and not survey.is_inert(path, match.start()):
            shown.add(address[0])
            yield Hit(Severity.MEDIUM, "The text shows a download that is piped into a shell.", path, line)


def _runs_what_it_fetches(survey: Survey) -> Iterator[Hit]:
    # Fetched text that is only an argument of a fixed script is data.
    takes_code = {item.target for item in survey.of_kind(Kind.PROGRAM) if item.open_ended} | {"wasm"}
    builds_lines = any(item.open_ended for item in survey.of_kind(Kind.SHELL))
    for item in survey.of_kind(Kind.FLOW):
        source, _, sink = item.target.partition(" -> ")
        if source == "network" and (sink in takes_code or (builds_lines and _is_shell(sink))):
            # osascript is the usual way to show a notification on macOS.
            severity = Severity.MEDIUM if sink == "osascript" else Severity.HIGH
            yield on_capability(severity, "What the module fetches can decide what it runs.", item)


def _is_shell(program: str) -> bool:
    from scanner.shell.programs import SHELLS

    return program in SHELLS


def _runs_what_it_writes(survey: Survey) -> Iterator[Hit]:
    written = {item.target for item in survey.of_kind(Kind.WRITE)} - {ANYTHING}
    for command, place in survey.commands if written else ():
        from scanner.shell import programs

        interprets = command.words and programs.interprets(command.words[0])
        for word in written.intersection(word.removeprefix("./") for word in command.words[: 2 if interprets else 1]):
            yield Hit(Severity.HIGH, f"The module fetches from the network, writes {word[:200]} and runs it.", *place)


def _commands(survey: Survey) -> Iterator[Hit]:
    from scanner.shell import programs
    from scanner.shell.command import OUTPUT

    saved: dict[str, set[str]] = {}  # for each file, the names of its downloads so far
    for command, place in survey.commands:
        if not (words := command.words):
            continue
        name = programs.name_of(words[0])
        interprets = programs.interprets(name)
        code = programs.inline_code(words)
        script = (programs.operands(words[1:]) if interprets else words)[:1]
        reads_input = interprets and code is None and (not script or not {"-s", "-"}.isdisjoint(words))
        runs_output = OUTPUT in (code or "".join(script))[: len(OUTPUT)]
        downloads = saved.setdefault(place[0], set())
        if (
            (command.piped_download and reads_input)
            or (command.inlined_download and runs_output)
            or _is_remote(command)
        ):
            yield Hit(Severity.CRITICAL, "Runs code straight from the network.", *place)
        elif name in programs.DOWNLOADERS:
            outputs = [b for a, b in pairwise(words) if a in OUTPUT_OPTIONS or _is_output_flag(a)]
            outputs += [word for word in words if "://" in word]  # wget and `curl -O` keep the address's own name
            downloads.update(path.rpartition("/")[2] for path in (*outputs, *command.writes))
        elif name in CHECKSUMS:
            downloads.clear()
        elif script and script[0].rpartition("/")[2] in downloads:
            yield Hit(Severity.HIGH, f"Runs {script[0][:200]} after downloading it, unchecked.", *place)


def _is_remote(command: "Command") -> bool:
    """Whether an interpreter takes its code from an address or a socket, or PowerShell evaluates a download."""
    from scanner.shell import programs

    words, name = command.words, programs.name_of(command.words[0])
    if name in ("nc", "ncat"):
        return "-e" in words or "--exec" in words
    if not programs.interprets(name):
        return False
    code = programs.inline_code(words)
    if code is None:
        script = "".join(programs.operands(words[2:] if words[1:2] == ("run",) else words[1:])[:1])
        sockets = any(path.startswith("/dev/tcp/") for path in (*command.reads, *command.writes))
        return script.startswith(("http://", "https://")) or (sockets and not script)
    return re.search(EVALUATED + b"|" + POWERSHELL, code.encode(errors="replace")) is not None


def _is_output_flag(word: str) -> bool:
    return word.startswith("-") and not word.startswith("--") and word.endswith(("o", "O"))
