"""Which plugins and which client a host has. Nothing is run: users own these files, and the agent is root."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from agent.host.layout import Layout
from agent.host.users import homes, read_client_file, read_untrusted
from agent.json_values import section
from agent.protocol.report import MAX_INSTALLED, Record, clean_install
from agent.settings.versions import parse_version

_SHARED_CLIENTS = ("/usr/bin/claude", "/usr/local/bin/claude", "/opt/homebrew/bin/claude")
_USER_CLIENTS = (
    ".local/bin/claude",
    ".claude/local/node_modules/.bin/claude",
    ".npm-global/bin/claude",
    "AppData/Roaming/npm/node_modules/@anthropic-ai/claude-code/package.json",
)


def installed_plugins(layout: Layout) -> list[Record]:
    """Each user gets an equal share of the limit, so that one cannot crowd out the others."""
    users = homes(layout)
    share = MAX_INSTALLED // max(len(users), 1)
    return [install for home, user in users.items() for install in islice(_installs(home, user), share)]


def _installs(home: Path, user: str) -> Iterator[Record]:
    for plugin, copies in section(read_client_file(home, "plugins/installed_plugins.json"), "plugins").items():
        for copy in copies if isinstance(copies, list) else [copies]:
            yield clean_install({"user": user, "plugin": plugin, "version": section(copy).get("version")})


def client_version(layout: Layout) -> str:
    """The oldest client installed in one of the usual places, or empty."""
    clients = [layout.path(path) for path in _SHARED_CLIENTS]
    clients += [home / path for home in homes(layout) for path in _USER_CLIENTS]
    if not layout.root and (on_path := shutil.which("claude")):
        clients.append(Path(on_path))
    versions = [version for client in clients if (version := parse_version(_version_of(client)))]
    return ".".join(map(str, min(versions, default=())))


def _version_of(client: Path) -> object:
    """The native installer and Homebrew name a file or folder for the version, and npm has package.json."""
    with suppress(OSError, RuntimeError):
        program = client.resolve(strict=True)
        for name in (program.name, program.parent.name):
            if parse_version(name):
                return name
        for folder in program.parents[:2]:
            package = read_untrusted(folder / "package.json", client.lstat().st_uid)
            if str(package.get("name")).startswith("@anthropic-ai/claude-code"):
                return package.get("version")
    return None
