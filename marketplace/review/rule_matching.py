"""Whether a marketplace's rule covers a capability. What is only known at run time could be anything, so it does."""

import posixpath
import re
from fnmatch import fnmatchcase
from functools import lru_cache

from governance.errors import Refused
from marketplace.models import Rule
from scanner.report import ANYTHING, Kind

# A target also stands for what lies within it: "git" for "git push", a host for its ports, a folder for its files.
SEPARATORS = {Kind.PROGRAM: " ", Kind.HOST: ":", Kind.READ: "/", Kind.WRITE: "/"}
HOME = re.compile(r"^(\$\{?home\}?|%userprofile%|/root|([a-z]:)?/(home|users)/[^/]+)(?=/|$)")
# Ways of writing a target that no capability has, so that the rule would never apply.
MISTAKES = {
    Kind.HOST: (r"(?!unix:).*[/\s]", "Give hosts by name alone, such as api.example.com, with commas between."),
    Kind.CALL: (r"\$\.|.*\(", "Give the method's name alone, such as process.run."),
    Kind.ENV_READ: (r"\$", "Give the variable's name without $."),
    Kind.ENV_WRITE: (r"\$", "Give the variable's name without $."),
}


def check_rule(rule: Rule) -> None:
    if rule.kind in (Kind.FINDING, Kind.UNREAD):
        raise Refused(f"No release has a capability of the kind {rule.kind}. The marketplace's settings cover those.")
    if not rule.target.replace(",", "").strip():
        raise Refused("An empty target would never match. Give * for any.")
    if mistake := MISTAKES.get(Kind(rule.kind)):
        pattern, advice = mistake
        for text in map(str.strip, f"{rule.target},{rule.unless}".split(",")):
            if re.match(pattern, text):
                raise Refused(f"{text} would never match. {advice}")


def covers(rule: Rule, kind: str, target: str, open_ended: bool) -> bool:
    if kind != rule.kind:
        return False
    if kind in (Kind.READ, Kind.WRITE) and ".." in target.split("/"):
        target = ANYTHING if ANYTHING in target else posixpath.normpath(target)
    if open_ended or ANYTHING in target:
        spellings = _spellings(kind, target) if ANYTHING in target else [ANYTHING]
        return any(_overlap(pattern, text) for pattern in _covered(kind, rule.target) for text in spellings)
    # An exception is taken as written: allowing "git" does not allow "./git".
    if any(_matches(pattern, target.lower()) for text in rule.unless.split(",") for pattern in _patterns(kind, text)):
        return False
    return any(_matches(pattern, text) for pattern in _covered(kind, rule.target) for text in _spellings(kind, target))


@lru_cache(maxsize=1024)
def _covered(kind: str, target: str) -> set[str]:
    texts = {target, *map(str.strip, target.split(","))} - {""}
    if kind == Kind.HOST:  # whoever owns a name owns those under it
        texts |= {f"*.{text}" for text in texts}
    return {pattern for text in texts for path in _homes(kind, text.lower()) for pattern in _patterns(kind, path)}


def _patterns(kind: str, text: str) -> list[str]:
    text = text.strip().lower()
    separator = SEPARATORS.get(Kind(kind))
    if not text:
        return []
    return [text.rstrip(separator), f"{text.rstrip(separator)}{separator}*"] if separator else [text]


def _spellings(kind: str, target: str) -> list[str]:
    target = target.lower()
    if kind == Kind.PROGRAM:
        program, space, rest = target.partition(" ")
        return [target, re.split(r"[/\\]", program)[-1].removesuffix(".exe") + space + rest]
    if kind == Kind.HOST:
        return [target, re.sub(r"\.(?=:|$)", "", target)]
    return _homes(kind, target)


def _homes(kind: str, path: str) -> list[str]:
    """Return a path as written, and with `~` for a home folder."""
    return [path, HOME.sub("~", path)] if kind in (Kind.READ, Kind.WRITE) else [path]


def _matches(pattern: str, text: str) -> bool:
    return fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", pattern))


def _overlap(pattern: str, target: str) -> bool:
    """Return whether some text fits both.

    When each has a wildcard, only their fixed ends can disagree: `api.*` and `*.com` share `api.example.com`.
    """
    if ANYTHING not in pattern:
        return _matches(target, pattern)
    ours, theirs = pattern.split(ANYTHING), target.split(ANYTHING)
    starts_agree = ours[0].startswith(theirs[0]) or theirs[0].startswith(ours[0])
    return starts_agree and (ours[-1].endswith(theirs[-1]) or theirs[-1].endswith(ours[-1]))
