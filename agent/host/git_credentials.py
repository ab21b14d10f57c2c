"""Gives every user's git the host's read-only token, for the server's git URLs alone."""

import os
import re
import stat
import sys
from pathlib import Path

from agent.errors import AgentError
from agent.host import disk
from agent.host.layout import Layout
from agent.host.state import State
from agent.host.users import as_owner_of

MAX_CONFIG_BYTES = 1024 * 1024

# Each system config to edit. One that has a git beside it here is edited only if that git is installed.
_SYSTEM_CONFIGS = {
    "linux": {"/etc/gitconfig": "", "/usr/local/etc/gitconfig": "/usr/local/bin/git"},
    "macos": {
        "/etc/gitconfig": "",
        "/opt/homebrew/etc/gitconfig": "/opt/homebrew/bin/git",
        "/usr/local/etc/gitconfig": "/usr/local/bin/git",
    },
    "windows": {"C:/Program Files/Git/etc/gitconfig": "C:/Program Files/Git/cmd/git.exe"},
}


def install(layout: Layout, state: State) -> None:
    disk.make_folder(layout.install)
    # The empty value clears the list, so a git that includes this file twice still sends the header once.
    options = ["extraHeader =", f"extraHeader = {_quoted(f'Authorization: Bearer {state.git_token}')}"]
    if state.ca_certificates:
        disk.write(_ca_file(layout), state.ca_certificates.encode())
        options += [f"sslCAInfo = {_quoted(_ca_file(layout).as_posix())}", "schannelUseSSLCAInfo = true"]
    body = "".join(f"\t{option}\n" for option in options)
    urls = sorted({state.git_url, f"{state.server}/git/"})
    disk.write(layout.git_config, "".join(f"[http {_quoted(url)}]\n{body}" for url in urls).encode())
    for config, git in _SYSTEM_CONFIGS[layout.system].items():
        if not git or layout.path(git).exists():
            _set_include(layout, layout.path(config), wanted=True)


def stored_token(layout: Layout, server: str) -> str:
    """Returns the git token that an earlier enrolment with this server left, or an empty string."""
    text = layout.git_config.read_text("latin-1") if layout.git_config.exists() else ""
    found = re.search(r"Bearer ([\w-]+)", text)
    return found[1] if found and _quoted(f"{server}/git/") in text else ""


def remove(layout: Layout) -> None:
    for config in _SYSTEM_CONFIGS[layout.system]:
        _set_include(layout, layout.path(config), wanted=False)
    layout.git_settings_file.unlink(missing_ok=True)
    layout.git_config.unlink(missing_ok=True)
    _ca_file(layout).unlink(missing_ok=True)


def _ca_file(layout: Layout) -> Path:
    return layout.install / "ca.pem"


def _quoted(text: str) -> str:
    if not text.isprintable():
        raise AgentError("The server sent a git URL or token with control characters.")
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _set_include(layout: Layout, config: Path, wanted: bool) -> None:
    with as_owner_of(layout, config):  # Homebrew's folder belongs to a user
        _edit(layout, config, wanted)


def _edit(layout: Layout, config: Path, wanted: bool) -> None:
    """Add or remove the agent's lines, and leave every other byte as it is."""
    header = b"[include] # Managed by modgate-agent\n"
    line = f"\tpath = {_quoted(layout.git_config.as_posix())}\n".encode()
    if config.is_symlink() and (sys.platform == "win32" or config.lstat().st_uid == os.geteuid()):
        config = config.resolve()
    text, mode = _read(config)
    if (line in text) == wanted:
        return
    if wanted:
        text += (b"\n" if text and not text.endswith(b"\n") else b"") + header + line
    else:
        before, _, after = text.partition(line)
        # `git config --add include.path` may have put other people's lines under our header.
        text = (before if after.startswith(b"\t") else before.removesuffix(header)) + after
    if not text:
        config.unlink()
        return
    if not config.parent.exists():
        disk.make_folder(config.parent)
    disk.sweep(config.parent)
    disk.write(config, text, mode)


def _read(config: Path) -> tuple[bytes, int]:
    flags = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    try:
        with os.fdopen(os.open(config, flags), "rb") as file:
            info = os.fstat(file.fileno())
            if not stat.S_ISREG(info.st_mode) or info.st_size > MAX_CONFIG_BYTES:
                raise AgentError(f"{config} is not a plain file of at most {MAX_CONFIG_BYTES:,} bytes.")
            return file.read(), info.st_mode & 0o666  # root writes it back, so it must not keep set-user-id
    except FileNotFoundError:
        return b"", disk.PUBLIC_FILE
