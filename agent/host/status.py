"""What `modgate-agent status` shows. It changes nothing and needs no server."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from agent import __version__
from agent.host import install
from agent.host.layout import Layout
from agent.host.observation import observe
from agent.host.state import load
from agent.host.sync import last_round_file
from agent.protocol.report import SILENT_AFTER


def describe(layout: Layout) -> dict[str, Any]:
    state = load(layout)
    bundle = state.bundle()
    facts = observe(layout, bundle, read_only=True).facts
    overrides = facts["overrides"]
    if bundle and not install.files_are_intact(layout, bundle):
        overrides.append(f"Files under {layout.current} were changed or removed.")
    last_round = {"at": "", "error": ""}
    with suppress(OSError, ValueError):
        last_round = json.loads(last_round_file(layout).read_bytes())
    holds = {
        "overridden": overrides,
        "unprotected": facts["gaps"],
        "behind": last_round["error"] or not bundle,
        "silent": last_round["at"] and datetime.now(UTC) - datetime.fromisoformat(last_round["at"]) > SILENT_AFTER,
    }
    return {
        "status": next((status for status, found in holds.items() if found), "current"),
        "server": state.server,
        "host": state.host,
        "group": state.group,
        "bundle": bundle.serial if bundle else None,
        "signing_key": state.key,
        "settings_file": str(layout.settings_file),
        "agent_version": __version__,
        "client_version": facts["client_version"],
        "last_sync": last_round["at"],
        "error": last_round["error"],
        "overrides": overrides,
        "gaps": facts["gaps"],
        "no_session_yet": not (facts["last_session"] or facts["gaps"]),
        "last_session": _minute(facts["last_session"]) if facts["last_session"] else "",
        "leftovers": facts["leftovers"],
    }


def as_lines(status: dict[str, Any]) -> list[str]:
    """The status for a terminal: a name and a value on each line."""
    shown = status | {
        "status": status["status"] + (" (no session yet)" if status["no_session_yet"] else ""),
        "no_session_yet": "",
        "gaps": [f"{gap['cause']} Remedy: {gap['remedy']}" for gap in status["gaps"]],
        "leftovers": [
            f"{item['plugin']} is revoked, but {remains}"
            for item in status["leftovers"]
            for key, remains in (
                ("files", f"its files are in {item['path']}"),
                ("servers", "its servers may still run"),
            )
            if item[key]
        ],
    }
    values = {name.replace("_", " "): value if isinstance(value, list) else [value] for name, value in shown.items()}
    return [f"{name:16}{line}" for name, lines in values.items() for line in lines if line]


def _minute(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="minutes")
