"""Lets the person who ran the agent install plugins at once.

On a new home, `claude plugin install` fails until one session has registered the managed marketplaces. This runs the
session that the client prescribes for that, which needs no sign-in and calls no model.
"""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from agent.host.layout import Layout
from agent.host.users import read_untrusted
from agent.json_values import section
from agent.settings.merge import read

if sys.platform != "win32":
    import pwd

# This session must not count as one of the user's, so it leaves neither a transcript nor a session report.
ARGUMENTS = ["--setting-sources", "user", "--no-session-persistence", "-p", "/usage"]
ENVIRONMENT = {"CLAUDE_CODE_SYNC_PLUGIN_INSTALL": "1", "MODGATE_FIRST_START": "1"}
TIMEOUT_SECONDS = 20
# Only these variables reach the user's client, since root's environment can hold the enrolment token.
_PASSED_ON = ("LANG", "DISABLE_", "CLAUDE_CODE_DISABLE_", "ANTHROPIC_BASE_URL")


def register_marketplaces(layout: Layout) -> bool:
    """Whether the person's client now knows every marketplace of the policy."""
    if sys.platform != "win32":
        with suppress(OSError, KeyError, subprocess.TimeoutExpired):
            sudoer = os.environ.get("SUDO_USER") if os.geteuid() == 0 else None
            user = pwd.getpwnam(sudoer) if sudoer else pwd.getpwuid(os.geteuid())
            home = Path(user.pw_dir) if sudoer else Path.home()
            # A client in someone else's home must never run with this user's rights.
            if not _knows_marketplaces(layout, home) and home.stat().st_uid == user.pw_uid:
                _start_client(home, (user.pw_uid, user.pw_gid) if user.pw_uid != os.geteuid() else None)
            return _knows_marketplaces(layout, home)
    return False


def _knows_marketplaces(layout: Layout, home: Path) -> bool:
    offered = section(read(layout.settings_file), "extraKnownMarketplaces")
    known = read_untrusted(home / ".claude/plugins/known_marketplaces.json", home.stat().st_uid)
    return offered.keys() <= known.keys()


def _start_client(home: Path, become: tuple[int, int] | None) -> None:
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(home / ".local/bin")])
    if client := shutil.which("claude", path=path):
        env = {name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)}
        subprocess.run(
            [client, *ARGUMENTS],
            env=env | {"PATH": path, "HOME": str(home), **ENVIRONMENT},
            cwd=home,
            user=become[0] if become else None,
            group=become[1] if become else None,
            extra_groups=[] if become else None,
            start_new_session=True,  # keeps it off root's terminal
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=TIMEOUT_SECONDS,
        )
