"""An incident's evidence, from the real client and the real agent."""

from datetime import UTC, datetime

import pytest

from policies.verification.mods import mod
from policies.verification.session import prompt
from tests.client.server import install, sync

pytestmark = pytest.mark.client


def test_a_users_window_covers_every_session_and_an_uninstall_leaves_the_host_outstanding(server, client_host, user):
    release = server.release("windowed", mod("windowed"))
    host_id = server.enroll(client_host)
    install(user, "windowed")
    moments = []
    for _ in range(3):
        moments.append(datetime.now(UTC))
        assert prompt(user).ran == ["windowed"]
    moments.append(datetime.now(UTC))
    server.revoke(release)
    sync(client_host)

    incident = server.find("incidents/?q=windowed")[0]["id"]
    (host,) = server.find(f"incidents/{incident}/hosts/?loaded=true")
    (window,) = host["windows"]
    first, last = (datetime.fromisoformat(window[key]) for key in ("first_at", "last_at"))
    assert moments[0] < first < moments[1] < moments[2] < last < moments[3]
    assert (host["id"], host["standing"], host["files_remain"]) == (host_id, "confirmed", True)
    events = [event for event in server.find("fleet-events/?page_size=5000") if event["host"] == host_id]
    assert [event["event"] for event in events if event["data"].get("plugin_id") == "windowed@approved"] == [
        "plugin.loaded"
    ] * 3

    client_host.root.run("modgate-agent", "uninstall")
    assert server.find(f"incidents/{incident}/hosts/?loaded=true")[0]["standing"] == "uninstalled"
