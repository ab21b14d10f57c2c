import json
import plistlib
import re
import subprocess

import pytest

from agent.settings.lint import errors, lint
from governance.audit.log import CLI
from governance.audit.models import AuditEvent
from governance.errors import Refused
from marketplace.marketplaces.marketplaces import create_marketplace
from policies.bundles import exports
from policies.models import HostGroup
from tests.marketplace.repos import GIT_ENV
from tests.marketplace.reviewing import approved
from tests.policies.publishing import GUARD, SEC_DEFAULT, publish, served_digest

pytestmark = pytest.mark.django_db

AWKWARD = {"companyAnnouncements": ['Say "no" to C:\\temp & <mods>\n☃ 😀'], "cleanupPeriodDays": 7, "ratio": 0.5}


def url(tail=""):
    return f"/api/v1/groups/{HostGroup.default().pk}/exports/{tail}"


def from_profile(content):
    (payload,) = plistlib.loads(content)["PayloadContent"]
    assert payload["PayloadType"] == "com.anthropic.claudecode"
    return {key: value for key, value in payload.items() if not key.startswith("Payload")}


def from_registry(content):
    header, _, key, value, *_ = content.decode("utf-16").split("\r\n")
    assert (header, key) == (
        "Windows Registry Editor Version 5.00",
        r"[HKEY_LOCAL_MACHINE\SOFTWARE\Policies\ClaudeCode]",
    )
    return json.loads(re.sub(r"\\(.)", r"\1", re.fullmatch(r'"Settings"="((?:[^"\\]|\\["\\])*)"', value)[1]))


READERS = {"managed-settings": json.loads, "claude-ai": json.loads, "mobileconfig": from_profile, "reg": from_registry}


def token_in(settings):
    return re.search(r"Bearer (\S+)'", settings["env"]["GIT_CONFIG_PARAMETERS"])[1]


@pytest.mark.parametrize("kind", READERS)
def test_each_format_holds_the_same_whole_policy(api, admin, kind):
    release = approved("notes")
    publish(settings=AWKWARD)
    response = api(admin).get(url(f"{kind}/"))

    settings = READERS[kind](response.content)
    assert settings == exports.agentless_settings(HostGroup.default())
    assert settings["prependPlugins"] == [GUARD, SEC_DEFAULT] and errors(lint(settings)) == []
    assert served_digest(release) in settings["pluginConfigs"][GUARD]["options"]["admit"]
    assert AWKWARD.items() <= settings.items() and "MODGATE_" not in json.dumps(settings)
    assert response["Content-Disposition"].startswith("attachment") and response["Cache-Control"] == "no-store"


def test_an_export_promotes_only_what_an_admin_promoted_and_says_what_it_leaves_out(api, admin):
    approved("notes"), approved("audit")
    publish(required=["notes@approved"], append=["audit@approved"])

    assert api(admin).get(url("managed-settings/")).json()["enabledPlugins"] == {GUARD: True, "audit@approved": True}
    assert any("notes@approved" in lack for lack in api(admin).get(url()).json()["hosts_lack"])


def test_the_token_reaches_no_one_but_admins_and_never_the_audit_log(api, console, admin, auditor, reviewer):
    token, group = token_in(api(admin).get(url("managed-settings/")).json()), HostGroup.default()

    for user in (auditor, reviewer):
        assert api(user).get(url("managed-settings/")).status_code == 403
        assert console(user).get(f"/groups/{group.pk}/exports/reg/").status_code == 403
        for path in (url(), "/api/v1/groups/", f"/api/v1/policy-revisions/{group.revision_id}/preview/"):
            assert token not in api(user).get(path).text
    assert AuditEvent.objects.filter(action="policy.export").count() == 1
    assert token not in str(list(AuditEvent.objects.values())) + str(list(HostGroup.objects.values()))


def test_the_token_reads_the_guard_and_its_own_marketplaces_until_it_is_replaced(api, admin, client):
    create_marketplace(CLI, name="lab")
    headers = {"Authorization": f"Bearer {token_in(exports.agentless_settings(HostGroup.default()))}"}

    def status(name):
        return client.get(f"/git/{name}.git/info/refs?service=git-upload-pack", headers=headers).status_code

    assert [status(name) for name in ("modgate", "approved", "lab")] == [200, 200, 404]
    assert api(admin).post(f"/api/v1/groups/{HostGroup.default().pk}/rotate-export-token/").status_code == 204
    assert [status(name) for name in ("modgate", "approved")] == [401, 401]


def test_an_export_that_would_stop_the_client_is_refused(api, admin, monkeypatch):
    monkeypatch.setattr("agent.settings.lint.MAX_SETTINGS_BYTES", 500)
    response = api(admin).get(url("managed-settings/"))
    assert response.status_code == 400 and "stops the client" in response.json()["detail"]


@pytest.mark.django_db(transaction=True)
def test_git_clones_the_guard_with_nothing_but_the_exported_environment(live_server, settings, tmp_path):
    settings.PUBLIC_URL = live_server.url
    exported = exports.agentless_settings(HostGroup.default())
    source = exported["extraKnownMarketplaces"]["modgate"]["source"]["url"]
    subprocess.run(["git", "clone", "-q", "--depth=1", source, tmp_path], env=GIT_ENV | exported["env"], check=True)

    manifest = json.loads((tmp_path / "modgate-guard/.claude-plugin/plugin.json").read_text())
    assert re.search(r"\+[0-9a-f]{12}$", manifest["version"])


def test_an_export_that_would_block_this_server_is_refused():
    def export(pattern):
        publish(settings={"blockedMarketplaces": [{"source": "hostPattern", "hostPattern": pattern}]})
        return exports.agentless_settings(HostGroup.default())

    assert export(r"^git\.example\.com$")["blockedMarketplaces"]
    with pytest.raises(Refused, match="blocks this server"):
        export(".*")
