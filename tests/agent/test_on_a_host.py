"""The agent with its default paths on a throwaway host, judged by the real client."""

import json
from contextlib import closing

import pytest

from agent.protocol.bundle import Bundle
from agent.settings.merge import SEC_DEFAULT
from policies.verification.mods import mod, sideload
from policies.verification.session import prompt
from tests.agent.stand_in import StandIn, only

pytestmark = pytest.mark.client

POLICY = only(True) | {"prependPlugins": [SEC_DEFAULT]}
NESTED = {"a@b": {"options": {"nested": {}}}}
BAD_SERVER = {"a@b": {"mcpServers": {"notes": {"env": {}}}}}
OTHER_FILES = [
    ("managed-settings.json", only(False), False),
    ("managed-settings.json", {"enabledPlugins": {"sec-default@builtin": False}}, True),
    ("managed-settings.json", {"enabledPlugins": {SEC_DEFAULT: ["1.0.0"]}}, True),
    ("managed-settings.d/90.json", only(False), True),
    ("managed-settings.d/90.json", {"pluginConfigs": only(False)["pluginConfigs"] | BAD_SERVER}, False),
    ("managed-settings.d/90.json", json.dumps(only(False)).encode("utf-16"), True),
    ("managed-settings.d/90.json", {"pluginConfigs": only(False)["pluginConfigs"] | NESTED}, False),
    ("managed-settings.d/90.JSON", only(False), False),
]


@pytest.fixture
def server(client_host):
    with closing(client_host.network.call(StandIn)) as server:
        server.publish(Bundle("staff", 1, POLICY))
        enroll = f"umask 077 && modgate-agent enroll {server.url} --token t --no-service"
        client_host.root.run("sh", "-c", enroll)
        yield server


def test_a_host_is_overridden_exactly_when_the_client_lets_a_mod_run(client_host, server):
    user, flags = client_host.account("user"), sideload(client_host, {"stray": mod("stray")})
    for name, content, weakens in OTHER_FILES:
        client_host.write("/etc/claude-code", {name: content if isinstance(content, bytes) else json.dumps(content)})
        status = json.loads(client_host.root.run("modgate-agent", "status", "--json").stdout)["status"]
        ran = prompt(user, "hi", *flags).ran
        assert (status, ran) == (("overridden", ["stray"]) if weakens else ("current", [])), (name, content)
        client_host.path(f"/etc/claude-code/{name}").unlink()


def test_a_disk_that_is_really_full_keeps_the_policy_until_there_is_room(client_host, server):
    root, folder = client_host.root, "/etc/claude-code/managed-settings.d"
    settings = client_host.path(f"{folder}/50-modgate.json")
    root.run("mount", "-t", "tmpfs", "-o", "size=64k,mode=755", "tmpfs", folder)
    root.run("modgate-agent", "sync")
    root.run("sh", "-c", f"cat /dev/zero > {folder}/filler", check=False)
    server.publish(Bundle("staff", 2, POLICY | {"model": "opus"}))
    assert "No space left" in root.run("modgate-agent", "sync", check=False).stderr
    assert (json.loads(settings.read_text()), server.received("receipt")[-1]["serial"]) == (POLICY, 1)
    root.run("rm", f"{folder}/filler")
    root.run("modgate-agent", "sync")
    assert "model" in json.loads(settings.read_text())


def test_a_user_cannot_read_the_agents_token_or_remove_the_policy(client_host, server):
    user = client_host.account("user")
    assert user.run("cat", "/var/lib/modgate-agent/state.json", check=False).returncode
    assert user.run("rm", "-rf", "/opt/modgate/current", check=False).returncode
    assert user.run("git", "config", "--get-urlmatch", "http.extraHeader", f"{server.url}/git/a.git").stdout


def test_a_git_config_in_a_users_folder_is_edited_with_that_users_rights(client_host, server):
    user, brew = client_host.account("user"), "/opt/trial/opt/homebrew"
    agent = ["modgate-agent", "--root", "/opt/trial", "--system", "macos"]
    client_host.write(brew, {"bin/git": "", "etc/gitconfig": "[user]\n"})
    client_host.root.run("chown", "-R", f"{user.uid}:{user.uid}", brew)
    client_host.root.run(*agent, "enroll", server.url, "--token", "t")
    config = client_host.path(f"{brew}/etc/gitconfig")
    assert ("[include]" in config.read_text(), config.stat().st_uid) == (True, user.uid)

    client_host.root.run("mkdir", "/opt/closed")
    user.run("sh", "-c", f"rm -r {brew}/etc && ln -s /opt/closed {brew}/etc")
    assert "Permission denied" in client_host.root.run(*agent, "sync", check=False).stderr
    assert list(client_host.path("/opt/closed").iterdir()) == []
