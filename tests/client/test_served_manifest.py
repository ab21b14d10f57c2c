"""The client accepts what serving does to a plugin's manifest."""

import json

import pytest

from policies.verification.mods import mod
from policies.verification.session import prompt
from tests.client.server import install, sync

pytestmark = pytest.mark.client


def with_manifest(label, **manifest):
    return mod(label) | {".claude-plugin/plugin.json": json.dumps({"name": label, **manifest})}


def test_dependencies_on_an_upstream_marketplace_resolve_to_the_approved_copies(server, client_host, user):
    needs = ["needed@upstream", {"name": "ranged", "version": "^1.2.0", "marketplace": "upstream"}]
    server.push("needed", with_manifest("needed"))
    server.push("ranged", with_manifest("ranged", version="1.2.3+build7"))
    server.push("needy", with_manifest("needy", version="1.0.0", dependencies=needs))
    server.approve("needy", with_dependencies=True)
    server.enroll(client_host)
    install(user, "needy")
    assert sorted(prompt(user).ran) == ["needed", "needy", "ranged"]

    server.revoke(server.find("releases/?plugin=needed")[0])
    sync(client_host)
    assert prompt(user).ran == ["ranged"]


def test_a_plugin_whose_entry_and_manifest_disagree_on_its_name_loads(server, client_host, user):
    catalog = {"name": "upstream", "owner": {"name": "author"}, "plugins": [{"name": "outer", "source": "./inner"}]}
    files = {f"inner/{path}": text for path, text in mod("inner").items()}
    server.release("outer", files | {".claude-plugin/marketplace.json": json.dumps(catalog)})
    server.enroll(client_host)
    install(user, "outer")
    assert prompt(user).ran == ["inner"]
