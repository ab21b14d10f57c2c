"""Hosts and paths in the one spelling that reviewers and the diff compare."""

import re

HOLE = "\0"  # stands for text that is only known at run time; no real path or host can hold it
C0_AND_SPACE = "".join(map(chr, range(1, 33)))
AUTHORITY = re.compile(r"(?:https?|wss?):[/\\]*([^/\\?#]+)", re.IGNORECASE)
# The URL standard leaves such a name as it is. Loading its parser takes longer than scanning a small mod.
PLAIN_NAME = re.compile(r"(?!.*xn--)(?:[a-z0-9-]{1,63}\.){0,9}[a-z][a-z0-9-]{0,62}")
PLACEHOLDERS = frozenset(f"{HOLE}$*")


def host_of(url: str) -> str | None:
    """The host that a URL reaches, as JavaScript's `URL` spells it but with no final dot. None if it reaches none.

    A host with a placeholder in it is not a URL yet, so it is only put in lower case.
    """
    match = AUTHORITY.match(url.strip(C0_AND_SPACE).replace("\t", "").replace("\n", "").replace("\r", ""))
    if not match:
        return None
    if PLAIN_NAME.fullmatch(match[1]):
        return match[1]
    login, _, address = match[1].rpartition("@")
    if HOLE in login:
        return HOLE + address.lower()  # the unknown text may end the host early
    if not PLACEHOLDERS.isdisjoint(address):
        return address.lower()
    from ada_url import URL

    try:
        parsed = URL(match[0] + "/")
    except ValueError:
        return None
    return parsed.hostname.rstrip(".") + (parsed.port and f":{parsed.port}")


def normal_path(path: str) -> str:
    """A path without `.`, `..` or doubled separators. `..` stays after a part whose depth is unknown."""
    path = path.replace("\\", "/")
    kept: list[str] = []
    for part in path.split("/"):
        if part == ".." and kept and kept[-1] not in ("..", "~") and HOLE not in kept[-1] and "${" not in kept[-1]:
            kept.pop()
        elif part not in ("", ".") and not (part == ".." and not kept and path.startswith("/")):
            kept.append(part)
    return ("/" if path.startswith("/") else "") + "/".join(kept) or "."
