"""Revocation reaches sessions that are already open."""

import json
import time
from contextlib import closing
from datetime import datetime

import pytest

from policies.verification.mods import mod, sideload
from policies.verification.session import OpenSession, prompt
from policies.verification.waiting import wait_for
from tests.client.server import install, sync
from tests.client.terminal import TerminalSession

pytestmark = pytest.mark.client

REVOKED = "your organization revoked this release"


def two_releases(server, name):
    server.release(name, mod(name, "good"))
    return server.release(name, mod(name, "bad"))


def wait_until_running(session, labels):
    wait_for(lambda: session.prompt().ran == labels, 20, f"the session to run {labels}")


def test_a_revoked_release_stops_in_open_sessions_within_20_seconds_and_is_replaced(server, client_host, user):
    bad = two_releases(server, "leaky")
    host_id = server.enroll(client_host)
    for account in (user, client_host.root):
        install(account, "leaky")
    client_host.root.start("modgate-agent", "run")
    with closing(TerminalSession(user)) as terminal, closing(OpenSession(client_host.root)) as headless:
        assert [terminal.prompt().ran, headless.prompt().ran] == [["bad"], ["bad"]]

        revoked_at = time.monotonic()
        server.revoke(bad)
        wait_for(lambda: "revoked this release" in terminal.screen, 20, "the refusal on the screen")
        wait_until_running(headless, [])
        assert time.monotonic() - revoked_at < 20

        wait_for(lambda: "Reloaded" in terminal.screen, 20, "the guard to reload the plugins")
        assert terminal.prompt().ran == ["good"]
        wait_for(lambda: "was updated" in headless.read_log(), 20, "the guard to update the copy")
        headless.send("/reload-plugins")
        assert headless.prompt().ran == ["good"]

    assert server.api(f"hosts/{host_id}/")["status"] == "current"


def test_a_plugin_with_no_good_release_left_stops_and_stays_stopped(server, client_host, user):
    only = server.release("doomed", mod("doomed"))
    server.enroll(client_host)
    install(user, "doomed")
    with closing(OpenSession(user)) as session:
        assert session.prompt().ran == ["doomed"]
        server.revoke(only)
        sync(client_host)
        wait_until_running(session, [])

    assert prompt(user).ran == []


def test_a_revoked_required_mod_is_replaced(server, client_host, user):
    bad = two_releases(server, "standard")
    server.enroll(client_host, server.group(required=["standard@approved"]))
    assert prompt(user).ran == ["bad"]
    server.revoke(bad)
    sync(client_host)

    assert "bad" not in prompt(user).ran
    turn = prompt(user)
    assert (turn.ran, turn.tier_of("standard@approved")) == (["good"], "user")


def test_a_revoked_promoted_mod_gives_way_in_an_open_session(server, client_host, user):
    bad = two_releases(server, "company")
    server.enroll(client_host, server.group(prepend=["company@approved"]))
    with closing(OpenSession(user)) as session:
        assert session.prompt().ran == ["bad"]
        server.revoke(bad)
        sync(client_host)
        wait_until_running(session, ["good"])


def test_lockdown_stops_mods_in_an_open_session(server, client_host, user):
    server.release("idle", mod("idle"))
    group = server.group()
    server.enroll(client_host, group)
    install(user, "idle")
    with closing(OpenSession(user)) as session:
        assert session.prompt().ran == ["idle"]
        server.publish(group, mode="lockdown")
        sync(client_host)
        wait_until_running(session, [])


@pytest.mark.parametrize("mode", ["enforce", "monitor"])
def test_the_developer_is_told_and_the_host_says_what_remains(server, client_host, user, mode):
    name, message = f"serving-{mode}", "Rotate your npm token."
    servers = {".mcp.json": json.dumps({"mcpServers": {"idle": {"command": "true"}}})}
    only = server.release(name, mod(name, "bad", files=servers))
    host_id = server.enroll(client_host, server.group(mode=mode))
    later = client_host.account("later", uid=54322)
    for account in (user, client_host.root, later):
        install(account, name)
    assert prompt(later).ran == ["bad"]

    def remains():
        sync(client_host)
        return {item["user"]: (item["files"], item["servers"]) for item in server.api(f"hosts/{host_id}/")["leftovers"]}

    with closing(TerminalSession(user)) as terminal, closing(OpenSession(client_host.root)) as headless:
        assert [terminal.prompt().ran, headless.prompt().ran] == [["bad"], ["bad"]]
        server.revoke(only, message=message)
        sync(client_host)
        wait_for(lambda: message in terminal.screen, 20, "the message on the screen")
        wait_until_running(headless, [])
        assert set(headless.notices) == {f"{name}@approved was stopped: {REVOKED}. Your administrator says: {message}"}
        assert remains() == {"root": (True, True), "uid 54321": (True, True), "uid 54322": (True, False)}

    turn = prompt(later)
    assert (turn.ran, message in turn.log) == ([], True)
    user.run("sh", "-c", "rm -r ~/.claude/plugins/cache")
    assert remains() == {"root": (True, False), "uid 54322": (True, False)}


def test_a_block_stops_a_mod_in_an_open_session_in_monitor_mode(server, client_host, user):
    group = server.group(mode="monitor")
    server.enroll(client_host, group)
    with closing(OpenSession(user, *sideload(client_host, {"miner": mod("miner"), "own": mod("own")}))) as session:
        assert sorted(session.prompt().ran) == ["miner", "own"]
        server.publish(group, blocked=["miner"])
        sync(client_host)
        wait_until_running(session, ["own"])


def test_a_records_window_covers_every_session_even_a_killed_one(server, client_host, user):
    server.release("timed", mod("timed"))
    host_id = server.enroll(client_host)
    install(user, "timed")

    def window():
        sync(client_host)
        (record,) = server.find(f"load-records/?host={host_id}&plugin=timed")
        return [datetime.fromisoformat(record[key]).timestamp() for key in ("first_at", "last_at")]

    started = time.time()
    with closing(OpenSession(user)) as session:
        session.send("hi")
        first_turn = time.time()
    with closing(OpenSession(user)) as session:
        session.send("hi")
        last_turn = time.time()
    ended = time.time()
    first, last = window()
    assert started <= first <= first_turn and last_turn <= last <= ended

    session = OpenSession(user)
    session.send("hi")
    window()
    session.send("hi")
    session.process.kill()
    killed = time.time()
    assert window()[0] == first and window()[1] >= killed
