"""Finds the client to run: by path, on PATH, or from npm by version."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from agent.settings.versions import parse_version
from policies.verification.waiting import HarnessError

PACKAGE = "@anthropic-ai/claude-code"
TAGS = ("latest", "stable", "next")
# The program itself is in a package for the platform. These reach it from an npm prefix and from the main package.
_IN_A_FOLDER = (f"node_modules/{PACKAGE}-linux-*/claude", "claude", "../claude-code-linux-*/claude", "bin/claude*")


def find_client(version_or_path: str) -> Path:
    """The client's program. With no argument it is the one on PATH, or else the latest."""
    wanted = version_or_path or shutil.which("claude") or "latest"
    if parse_version(wanted.removeprefix("v")) or wanted in TAGS:
        return download(wanted.removeprefix("v"))
    path = Path(wanted if os.sep in wanted else shutil.which(wanted) or wanted).expanduser().resolve()
    program = _program_in(path) if path.is_dir() else path
    if not (program and program.is_file() and os.access(program, os.X_OK)):
        raise HarnessError(f"{wanted} is neither a version, such as 2.1.358, nor the path of a program.")
    return program


def downloaded(version: str) -> Path | None:
    return _program_in(_cache(version))


def download(version: str) -> Path:
    """Installs that version into the user's cache, unless it is there. None of the package's scripts are run."""
    if version in TAGS:
        version = _npm("view", f"{PACKAGE}@{version}", "version").strip()
    if not downloaded(version):
        _npm("install", "--ignore-scripts", "--prefix", str(_cache(version)), f"{PACKAGE}@{version}")
    if program := downloaded(version):
        return program
    raise HarnessError(f"{PACKAGE}@{version} has no program for this machine.")


def _cache(version: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "claude-client" / version


def _program_in(folder: Path) -> Path | None:
    found = (path for pattern in _IN_A_FOLDER for path in sorted(folder.glob(pattern), key=lambda path: len(str(path))))
    return next((path.resolve() for path in found if path.is_file()), None)


def _npm(*arguments: str) -> str:
    if not shutil.which("npm"):
        raise HarnessError("Downloading a client needs npm. Install it, or give the path of a client.")
    result = subprocess.run(["npm", "--loglevel=error", *arguments], capture_output=True, text=True)
    if result.returncode:
        cause = " ".join(re.sub(r"^npm (error|ERR!) ", "", line) for line in result.stderr.splitlines()[:2])
        raise HarnessError(f"npm could not get {arguments[-1] if arguments[0] == 'install' else arguments[1]}: {cause}")
    return result.stdout
