"""The version of the client that tests and benchmarks run."""

from pathlib import Path

from policies.verification import host
from policies.verification.clients import downloaded

CLIENT_VERSION = (Path(__file__).parent / "client-version").read_text().strip()


def missing_prerequisite():
    """Why the client cannot run here, or None."""
    if reason := host.missing_prerequisite():
        return reason
    return None if downloaded(CLIENT_VERSION) else f"run tests/client/install-client for Claude Code {CLIENT_VERSION}"


def new_host(network, folder):
    return host.Host(network, folder, downloaded(CLIENT_VERSION))
