"""Finds users' homes, and safely reads files that users control."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agent.host.layout import Layout
from agent.settings.merge import MAX_SETTINGS_BYTES, Settings, SettingsError, parse

if sys.platform != "win32":
    import pwd

MAX_HOMES = 1000
_FIRST_PERSON_UID = 500


def user_name(uid: int) -> str:
    """The account's name. It is empty on Windows, where files have no uid."""
    if sys.platform != "win32":
        try:
            return pwd.getpwuid(uid).pw_name
        except KeyError:
            return f"uid {uid}"
    return ""


def homes(layout: Layout) -> dict[Path, str]:
    """Each person's home, with its user's name."""
    candidates = list(layout.homes.glob("*"))
    if not layout.root:
        candidates.append(Path.home())
        if sys.platform != "win32":
            candidates += [Path(user.pw_dir) for user in pwd.getpwall() if user.pw_uid >= _FIRST_PERSON_UID]
    found = {}
    for home in sorted(set(candidates)):
        with suppress(OSError):  # network homes can be closed even to root
            if home.is_dir():
                found[home] = home.name if home.parent == layout.homes else user_name(home.stat().st_uid) or home.name
    with_client_first = sorted(found.items(), key=lambda item: not os.path.isdir(item[0] / ".claude"))
    return dict(with_client_first[:MAX_HOMES])


def read_plain_file(path: Path, owner: int, limit: int, *, tail: bool = False) -> bytes:
    """The bytes of a plain file that `owner` could read anyway. Empty for a link, a pipe or anything else.

    A file of over `limit` bytes gives nothing, or with `tail` its last `limit` bytes.
    """
    flags = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
    try:
        # Opening a device can itself do something, so look first; then check again what was opened.
        if not stat.S_ISREG(path.lstat().st_mode):
            return b""
        with os.fdopen(os.open(path, flags), "rb") as file:
            info = os.fstat(file.fileno())
            theirs = info.st_uid == owner or info.st_mode & stat.S_IROTH
            if not (stat.S_ISREG(info.st_mode) and theirs and (tail or info.st_size <= limit)):
                return b""
            file.seek(max(info.st_size - limit, 0))
            return file.read(limit)
    except OSError:
        return b""


def read_untrusted(path: Path, owner: int, limit: int = MAX_SETTINGS_BYTES) -> Settings:
    """The JSON object in a file that `read_plain_file` reads, or an empty one."""
    try:
        return parse(read_plain_file(path, owner, limit))
    except SettingsError:
        return {}


@contextmanager
def as_owner_of(layout: Layout, path: Path) -> Iterator[None]:
    """If a user owns a folder on the way to `path`, and so can point it anywhere, act with that user's rights alone."""
    if sys.platform != "win32" and os.geteuid() == 0:
        for folder in reversed(path.parents):
            inside = not layout.root or layout.root in folder.parents
            if inside and os.path.lexists(folder) and (info := folder.lstat()).st_uid != 0:
                group, groups = os.getegid(), os.getgroups()
                try:
                    os.setgroups([])
                    os.setegid(info.st_gid)
                    os.seteuid(info.st_uid)
                    yield
                finally:
                    os.seteuid(0)
                    os.setegid(group)
                    os.setgroups(groups)
                return
    yield
