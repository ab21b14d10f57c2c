"""What `modgate-agent status` shows. It changes nothing and needs no server."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from agent import __version__
from agent.host import install, inventory
from agent.host.layout import Layout
from agent.host.overrides import find_overrides
from agent.host.state import load
from agent.host.sync import last_round_file
from agent.protocol.report import SILENT_AFTER


def describe(layout: Layout) -> dict[str, Any]:
    state = load(layout)
    bundle = state.bundle()
    overrides = find_overrides(layout, install.local_settings(layout, bundle)) if bundle else []
    if bundle and not install.files_are_intact(layout, bundle):
        overrides.append(f"Files under {layout.current} were changed or removed.")
    last_round = {"at": "", "error": ""}
    with suppress(OSError, ValueError):
        last_round = json.loads(last_round_file(layout).read_bytes())
    holds = {
        "overridden": overrides,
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
        "client_version": inventory.client_version(layout),
        "last_sync": last_round["at"],
        "error": last_round["error"],
        "overrides": overrides,
    }
