"""A host whose policy is not in force says so, until a good session."""

import json
import shutil
import time
from contextlib import closing

import pytest

from policies.verification.mods import mod, plugin
from policies.verification.session import OpenSession, prompt
from policies.verification.waiting import wait_for
from tests.client.pinned import CLIENT_VERSION
from tests.client.server import install, sync
from tests.client.terminal import TerminalSession

pytestmark = pytest.mark.client

DROP_INS = "/etc/claude-code/managed-settings.d"
BREAK_GUARD = "echo '{' > /opt/modgate/current/modgate/modgate-guard/hooks/register.ts"


@pytest.fixture(scope="module", autouse=True)
def approved(server):
    server.release("baseline", mod("baseline"))


@pytest.fixture
def seen(server, client_host):
    """`seen(host_id)` syncs, and returns the host as the API has it, once `modgate-agent status` is found to agree."""

    def look(host_id):
        sync(client_host)
        host = server.api(f"hosts/{host_id}/")
        local = json.loads(client_host.root.run("modgate-agent", "status", "--json").stdout)
        assert all(local[key] == host[key] for key in ("status", "gaps", "no_session_yet")), (local, host)
        return host

    return look


def kinds(host):
    assert host["status"] == ("unprotected" if host["gaps"] else "current")
    return [gap["kind"] for gap in host["gaps"]]


def test_a_session_without_the_guard_is_noticed_even_beside_a_good_one(server, client_host, seen):
    root = client_host.root
    host_id = server.enroll(client_host, server.group(required=["baseline@approved"]))
    assert (kinds(host := seen(host_id)), host["no_session_yet"]) == ([], True)

    with closing(OpenSession(root)) as good:
        good.send("hi")
        root.run("sh", "-c", BREAK_GUARD)
        assert prompt(root).ran == []
        good.send("hi")
        assert kinds(host := seen(host_id)) == ["guard-absent"]
    assert CLIENT_VERSION in host["gaps"][0]["cause"] and "verify-client" in host["gaps"][0]["remedy"]

    assert prompt(root).ran == ["baseline"]
    assert (kinds(host := seen(host_id)), host["no_session_yet"]) == ([], False)

    root.run("sh", "-c", BREAK_GUARD)
    time.sleep(2)  # a transcript may be written this long after its guard's last report
    prompt(root, "hi", "--continue")
    assert kinds(seen(host_id)) == ["guard-absent"]


def test_commands_older_sessions_and_cleared_sessions_raise_no_alarm(server, client_host, seen):
    root = client_host.root
    prompt(root)
    with closing(OpenSession(root)) as older:
        older.send("hi")
        host_id = server.enroll(client_host)
        older.send("hi")
    for command in ("--version", "plugin list", "plugin install baseline@approved", "plugin marketplace update"):
        root.run("claude", *command.split())
    root.run("sh", "-c", "touch ~/.claude/projects/*/*.jsonl")
    assert kinds(seen(host_id)) == []

    with closing(OpenSession(root)) as session:
        for text in ("hi", "/clear", "hi"):
            session.send(text)
    prompt(root, "hi", "--continue", "--fork-session")
    assert (kinds(host := seen(host_id)), host["no_session_yet"]) == ([], False)


def test_a_first_terminal_session_with_a_required_mod_raises_no_alarm(server, client_host, user, seen):
    host_id = server.enroll(client_host, server.group(required=["baseline@approved"]))
    with closing(TerminalSession(user)) as terminal:
        wait_for(lambda: terminal.prompt().ran == ["baseline"], 30, "the required mod")
        terminal.send("/clear")
        terminal.prompt()
        assert kinds(seen(host_id)) == []
    assert (kinds(host := seen(host_id)), host["no_session_yet"]) == ([], False)


def test_a_required_mod_behind_an_older_plugin_of_its_name_is_not_called_loaded(server, client_host, user, seen):
    catalog = {"name": "old", "owner": {"name": "Old"}, "plugins": [{"name": "baseline", "source": "./baseline"}]}
    client_host.write("/opt/old", {".claude-plugin/marketplace.json": json.dumps(catalog)})
    client_host.write("/opt/old/baseline", mod("baseline", "older"))
    user.run("claude", "plugin", "marketplace", "add", "/opt/old")
    user.run("claude", "plugin", "install", "baseline@old")
    host_id = server.enroll(client_host, server.group(required=["baseline@approved"], restrict_marketplaces=False))

    assert prompt(user).ran == []
    assert kinds(host := seen(host_id)) == ["required-plugin"]
    assert "claude plugin disable baseline@old" in host["gaps"][0]["remedy"]
    records = server.find(f"load-records/?host={host_id}&plugin=baseline@approved")
    assert {(row["verdict"], row["reason"]) for row in records if row["user"] != "root"} == {("not-run", "shadowed")}

    assert prompt(client_host.root).ran == ["baseline"]
    assert kinds(seen(host_id)) == ["required-plugin"]  # another user's good session does not help this one
    user.run("claude", "plugin", "disable", "baseline@old")
    assert prompt(user).ran == ["baseline"]
    assert kinds(seen(host_id)) == []


def test_a_required_module_that_fails_to_load_is_a_gap_and_one_without_hooks_is_not(server, client_host, user, seen):
    hooks = {"hooks/hooks.json": '{"modules": ["./mod.js"]}'}
    server.release("idler", plugin("idler", hooks | {"hooks/mod.js": "export function register(on) {}"}))
    server.release("skilled", plugin("skilled", {"skills/a/SKILL.md": "---\ndescription: A skill.\n---\nText."}))
    server.release("thrower", mod("thrower", hooks="throw new Error('no')"))
    required = ["idler@approved", "skilled@approved", "thrower@approved"]
    host_id = server.enroll(client_host, server.group(required=required))
    prompt(user)
    (gap,) = seen(host_id)["gaps"]
    assert "thrower@approved" in gap["cause"] and "could not load its module" in gap["cause"]


@pytest.mark.parametrize("limit", [{"requiredMaximumVersion": "2.1.1"}, {"requiredMinimumVersion": "99.0.0"}])
def test_a_client_outside_the_merged_range_is_a_gap(server, client_host, user, seen, limit):
    host_id = server.enroll(client_host)
    client_host.write(DROP_INS, {"90-other.json": json.dumps(limit)})
    assert user.run("claude", "-p", "hi", check=False).returncode
    assert kinds(seen(host_id)) == ["client-version"]

    client_host.path(f"{DROP_INS}/90-other.json").unlink()
    prompt(user)
    assert kinds(seen(host_id)) == []


def test_a_missing_git_is_a_gap(server, client_host, user, seen):
    host_id = server.enroll(client_host)
    git = client_host.root.run("sh", "-c", 'realpath "$(command -v git)"').stdout.strip()
    client_host.root.run("mount", "--bind", "/dev/null", git)
    assert kinds(seen(host_id)) == ["git-missing"]
    client_host.root.run("umount", git)
    assert kinds(seen(host_id)) == []

    user.run("env", "PATH=/opt/client", "claude", "-p", "hi")
    assert kinds(seen(host_id)) == ["git-missing"]
    prompt(user)
    assert kinds(seen(host_id)) == []


def test_a_git_with_a_system_config_of_its_own_is_made_to_work(server, client_host, user, seen):
    client_host.write("/opt/other", {"git": f'#!/bin/sh\nGIT_CONFIG_SYSTEM=/dev/null exec {shutil.which("git")} "$@"'})
    client_host.path("/opt/other/git").chmod(0o755)
    other = {"PATH": "/opt/other:/opt/client:/usr/bin:/bin"}
    host_id = server.enroll(client_host, server.group(required=["baseline@approved"]))
    assert prompt(user, env=other).ran == []
    assert kinds(seen(host_id)) == ["required-plugin"]

    assert prompt(user, env=other).ran == ["baseline"]
    assert prompt(client_host.account("usual", uid=54322)).ran == ["baseline"]  # this git includes the token twice
    assert kinds(seen(host_id)) == []

    client_host.write(DROP_INS, {"10-other.json": json.dumps({"env": {"GIT_CONFIG_PARAMETERS": "'a.b=c'"}})})
    assert kinds(seen(host_id)) == ["git-config"]


def test_a_client_folder_elsewhere_is_in_the_inventory_and_can_override(server, client_host, user, seen):
    host_id = server.enroll(client_host)
    elsewhere = {"CLAUDE_CONFIG_DIR": f"{user.home}/tmp/a/b"}
    prompt(user, env=elsewhere)
    user.run("claude", "plugin", "install", "baseline@approved", env=elsewhere)
    assert kinds(seen(host_id)) == []
    assert [row["plugin_id"] for row in server.find(f"installed-plugins/?host={host_id}")] == ["baseline@approved"]

    user.run("sh", "-c", """echo '{"model": "opus"}' > ~/tmp/a/b/remote-settings.json""")
    host = seen(host_id)
    assert host["status"] == "overridden" and "/tmp/a/b" in host["overrides"][0]


def test_a_running_client_shows_its_folder_even_without_the_guard(server, client_host, user, seen):
    host_id = server.enroll(client_host)
    client_host.root.run("sh", "-c", BREAK_GUARD)
    with closing(OpenSession(user, env={"CLAUDE_CONFIG_DIR": f"{user.home}/tmp/a/b"})) as session:
        session.send("hi")
        time.sleep(3)  # an open session has this long to be reported
        assert kinds(seen(host_id)) == ["guard-absent"]


def test_monitor_mode_leaves_the_hosts_own_rules_in_force(server, client_host, user):
    own = {"pluginConfigs": {"cc-plugin-sec-default@builtin": {"options": {"allowManagedModsOnly": True}}}}
    server.enroll(client_host, server.group(mode="monitor"))
    install(user, "baseline")
    assert prompt(user).ran == ["baseline"]
    client_host.write("/etc/claude-code", {"managed-settings.json": json.dumps(own)})
    assert prompt(user).ran == []
