import re
from collections.abc import Iterator
from itertools import pairwise

from scanner.markers import Markers
from scanner.report import WITHOUT_CONTENTS, Kind, Severity
from scanner.rules.hit import Hit, matches_near, on_capability
from scanner.scripts.languages import WATCH_LIST_NAMES
from scanner.shell.command import HOLD_VALUES
from scanner.survey import Place, Survey

ID = "credential-path"
SUMMARY = "A file that holds credentials is read or written."
REMEDY = "Ask for the one secret that is needed as a sensitive `userConfig` option."

STORES = (
    r"(?i)(?<![\w.-])(?:\.ssh(?![\w.-])(?!/[\w.-]{1,60}\.pub|/known_hosts)|\.aws(?![\w.-])|\.gnupg|\.kube/config"
    r"|\.docker/config\.json|\.config/(?:gh|gcloud|op)(?![\w.-])|\.azure/|[._]netrc|\.git-credentials|\.pgpass|\.pypirc"
    r"|\.vault-token|\.credentials\.json|\.claude\.json|id_(?:rsa|ed25519|ecdsa|dsa)(?![\w.])|etc/shadow"
    r"|Library/Keychains|Login Data|cookies\.sqlite|\.password-store|(?<=[~}E*]/)\.npmrc"
    r"|\.cargo/credentials|\.terraform\.d/credentials|sops/age/keys|\.gem/credentials|\.codex/auth\.json"
    r"|proc/[^/\s]{1,20}/environ)"
)
# These hold mostly settings, and ordinary mods read a profile's name from them, so they are only medium.
MIXED = (".aws/config", ".claude.json")
DOTENV = r"(?:^|/)\.env(?:\.(?!example|sample|template|dist)\w+)?$"
HINTS = Markers(
    b".ssh", b".aws/", b".gnupg", b".kube/", b"netrc", b"-credentials", b".credentials", b"Keychains", b"id_rsa"
)
# These print, compare or search for their arguments without opening them.
NAME_ONLY = {"echo", "printf", "test", "ls", "stat", "mkdir", "chmod", *HOLD_VALUES}
TAKE_PATTERN = {"grep", "egrep", "rg", "sed", "awk"}
# These use a key without showing it to the plugin.
KEY_USERS = {"ssh", "scp", "sftp", "ssh-add", "kubectl", "helm"}
TOKEN_PRINTERS = {
    *("gh auth token", "gcloud auth print-access-token", "az account get-access-token", "git credential"),
    *("security find-generic-password", "security find-internet-password", "security dump-keychain"),
    *("aws configure export-credentials", "secret-tool lookup"),
}


def check(survey: Survey) -> Iterator[Hit]:
    flagged = set()
    for hit in _uses(survey):
        flagged.add((hit.file, hit.line))
        yield hit
    named: set[tuple[str, str]] = set()
    for store, (path, line) in _named(survey):
        if (path, line) not in flagged and (path, store) not in named:
            flagged.add((path, line))
            named.add((path, store))
            yield Hit(Severity.MEDIUM, f"A script names {store}, which holds credentials.", path, line)


def _named(survey: Survey) -> Iterator[tuple[str, Place]]:
    """Stores that a script keeps in a variable or a string, where it is not seen what is done with them."""
    for command, place in survey.commands:
        holds_values = command.words and command.words[0] in HOLD_VALUES
        for word in (*command.assignments, *(command.words if holds_values else ())):
            if (store := re.search(STORES, word)) and not _is_watch_list(word):
                yield store[0], place
    for path in sorted(survey.searched_scripts):
        data = survey.files[path].data
        if HINTS.any_in(data):
            for line, match in matches_near(STORES.encode(), HINTS, data):
                if not survey.is_inert(path, match.start()) and not survey.is_prose(path, match.start()):
                    yield match[0].decode(), (path, line)


def _is_watch_list(assignment: str) -> bool:
    name, _, value = assignment.partition("=")
    return bool(value) and (re.search(WATCH_LIST_NAMES, name) is not None or "\\." in value)


def _uses(survey: Survey) -> Iterator[Hit]:
    for item in survey.of_kind(Kind.READ, Kind.WRITE):
        if (severity := _severity(item.target)) and WITHOUT_CONTENTS not in item.scope:
            verb = "Reads" if item.kind is Kind.READ else "Writes"
            yield on_capability(severity, f"{verb} {item.target}, which holds credentials.", item)
    for command, place in survey.commands:
        if command.words and command.words[0] not in NAME_ONLY:
            yield from _handed_over(command.words, place)


def _handed_over(words: tuple[str, ...], place: Place) -> Iterator[Hit]:
    from scanner.shell import programs

    program, name = programs.program_of(words), programs.name_of(words[0])
    if program in TOKEN_PRINTERS or " ".join(words[:2]) in TOKEN_PRINTERS:
        # A mod for GitHub commonly borrows gh's token.
        yield Hit(Severity.MEDIUM if name == "gh" else Severity.HIGH, f"Gets a stored credential from {name}.", *place)
    if program == "git check-ignore":
        return
    code = None if name in programs.SHELLS else programs.inline_code(words)  # shell text is parsed in its turn
    if code and (store := re.search(STORES, code)):
        yield Hit(Severity.HIGH, f"Gives {name[:200]} code that names {store[0]}, which holds credentials.", *place)
    arguments = programs.operands(words[1:])[1:] if name in TAKE_PATTERN else words[1:]
    for before, word in pairwise(("", *arguments)):
        if " " not in word.replace("Login Data", "").replace("n Support", "") and (severity := _severity(word)):
            if name in KEY_USERS and (before in ("-i", "--kubeconfig") or name == "ssh-add"):
                severity = Severity.MEDIUM
            yield Hit(severity, f"Hands {word[:200]}, which holds credentials, to {name[:200]}.", *place)


def _severity(path: str) -> Severity | None:
    if "." not in path and "/" not in path and "id_" not in path:
        return None
    if re.search(STORES, path):
        return Severity.MEDIUM if path.endswith(MIXED) else Severity.HIGH
    return Severity.MEDIUM if ".env" in path and re.search(DOTENV, path[-200:]) else None
