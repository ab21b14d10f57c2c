"""Published policies and reporting hosts, and what a host would make of its bundle."""

import json
from datetime import timedelta
from uuid import uuid4

from django.utils import timezone

from agent.protocol.bundle import verify
from agent.protocol.parts import assemble
from governance.audit.log import CLI
from policies.bundles import parts, signing
from policies.bundles.rollout import bundle_id_for
from policies.groups import revisions
from policies.models import Bundle, Host, HostGroup, LoadRecord
from policies.policy.schema import revised

GUARD = "modgate-guard@modgate"
SEC_DEFAULT = "cc-plugin-sec-default@builtin"


def served_digest(release):
    return release.reviews.get(served__isnull=False).served.digest


def draft(group=None, **changes):
    group = HostGroup.objects.get(name=group.name if group else "default")
    return revisions.draft(CLI, group, revised(group.newest_revision.policy, changes))


def publish(group=None, percent=100, **changes):
    revision = draft(group, **changes)
    revisions.publish(CLI, revision, percent=percent, accept_promotion=True)
    return revision


def exception(plugin, seconds=3600, **fields):
    expires = timezone.now() + timedelta(seconds=seconds)
    return {"plugin": plugin, "expires": expires.isoformat(), "reason": "A trial", **fields}


class Delivered:
    """A stored bundle as a host reads it, signature checked."""

    def __init__(self, row, pinned_key=None):
        self.row = row
        manifest, self.key = verify(bytes(row.signed), pinned_key or signing.public_key())
        self.bundle = assemble(manifest, dict(parts.texts(parts.reachable(manifest.parts.values()))))
        self.settings, self.serial = self.bundle.settings, self.bundle.serial
        self.enabled = self.settings["enabledPlugins"]
        self.guard = self.settings["pluginConfigs"][GUARD]["options"]
        self.epoch = self.guard["epoch"]
        self.admit = json.loads(self.bundle.files["modgate/modgate-guard/admit.json"])

    def catalog(self, marketplace="approved"):
        document = json.loads(self.bundle.files[f"{marketplace}/.claude-plugin/marketplace.json"])
        return {entry["name"]: entry for entry in document["plugins"]}

    def digests(self, plugin_id):
        return {release["digest"] for release in self.admit["plugins"].get(plugin_id, {"releases": []})["releases"]}


def delivered(group=None, pinned_key=None):
    group = HostGroup.objects.get(name=group.name if group else "default")
    return Delivered(Bundle.objects.get(pk=group.bundle_id), pinned_key)


def delivered_to(host):
    return Delivered(Bundle.objects.get(pk=bundle_id_for(host.pk, HostGroup.objects.get(pk=host.group_id))))


def make_host(name, group=None, **fields):
    secrets = {"token_hash": uuid4().hex, "git_token_hash": uuid4().hex}
    return Host.objects.create(name=name, group=group or HostGroup.default(), confirmed_serial=1, **secrets, **fields)


def saw(host, plugin_id, digest="0" * 64, verdict="loaded", days_ago=0, has_module=True, user="dev"):
    at = timezone.now() - timedelta(days=days_ago)
    fields = {"digest": digest, "verdict": verdict, "footprint": {"has_module": has_module}}
    LoadRecord.objects.create(host=host, user=user, plugin_id=plugin_id, first_at=at, last_at=at, **fields)
