"""Turns a selection into managed settings, and the files that go with them on a host that has the agent."""

import json
from base64 import b64encode
from collections.abc import Mapping
from functools import cached_property
from hashlib import sha256
from typing import Any

from agent.json_values import section
from agent.protocol.bundle import INSTALL_DIR, SPOOL_DIR, Bundle
from agent.settings.merge import ONLY, SEC_DEFAULT, Settings
from agent.settings.plugin_ids import split_id
from marketplace.models import ServedCopy
from marketplace.releases.served_tree import served_tree
from policies.bundles.epoch import Terms
from policies.bundles.selection import Selection
from policies.bundles.snapshot import Snapshot
from policies.policy.admission import (
    ADMIT_LIST_FILE,
    GUARD_ID,
    GUARD_MARKETPLACE,
    GUARD_NAME,
    guard_marketplace_files,
    guard_options,
)
from policies.policy.document import Policy
from policies.policy.passthrough import without_owned_keys
from scanner.packaging.discovery import CATALOG
from scanner.packaging.tree import File


def managed_settings(
    selection: Selection, marketplaces: Settings, guard: Mapping[str, Any], required: list[str]
) -> Settings:
    """Every route to a host goes through here, and the load order is written last, so sec-default is always in it."""
    policy = selection.policy
    settings = without_owned_keys(policy.settings)
    if required:
        # Without it, a short session on a new home ends before the required plugins arrive.
        settings["env"] = {"CLAUDE_CODE_SYNC_PLUGIN_INSTALL": "1", **section(settings, "env")}
    if policy.stops_other_marketplaces:
        own_work = [{"source": "skills-dir"}] if policy.admits_authors else []
        ours = [marketplace["source"] for marketplace in marketplaces.values()]
        settings["strictKnownMarketplaces"] = [*ours, *own_work, *policy.allowed_marketplaces]
    if policy.stops_sideloading:
        settings["disableSideloadFlags"] = True
    if policy.minimum_version:
        settings["requiredMinimumVersion"] = policy.minimum_version
    if selection.append:
        settings["appendPlugins"] = selection.append
    options = {
        **policy.options,
        GUARD_ID: dict(guard),
        SEC_DEFAULT: {ONLY: policy.refuses, "allowModsToOverrideDenyRules": False},
    }
    return settings | {
        "extraKnownMarketplaces": marketplaces,
        "enabledPlugins": dict.fromkeys(selection.disabled, False)
        | dict.fromkeys([GUARD_ID, *selection.promoted, *required], True),
        "pluginConfigs": {plugin: {"options": values} for plugin, values in options.items()},
        "prependPlugins": [GUARD_ID, SEC_DEFAULT, *selection.prepend],
    }


class Compiled:
    """All of a bundle except its group, serial and epoch, so groups with the same policy can share one."""

    def __init__(self, policy: Policy, snapshot: Snapshot) -> None:
        self.selection = Selection(policy, snapshot)
        self.admit = self.selection.admit_list()

    @cached_property
    def admit_list(self) -> str:
        return self.admit.to_json()

    @cached_property
    def revoked_digests(self) -> set[str]:
        return {release.digest for release in self.admit.revoked}

    @property
    def terms(self) -> Terms:
        return Terms(self.admit.mode, self.admit_list)

    def settings(self, epoch: int) -> Settings:
        marketplaces = {
            name: {"source": {"source": "directory", "path": f"{INSTALL_DIR}/{name}"}, "autoUpdate": True}
            for name in (GUARD_MARKETPLACE, *self.selection.offers)
        }
        guard = guard_options(self.admit, epoch=epoch, spool=SPOOL_DIR)
        return managed_settings(self.selection, marketplaces, guard, self.selection.required)

    def bundle(self, group: str, serial: int, epoch: int) -> Bundle:
        return Bundle(
            group,
            serial,
            self.settings(epoch),
            files=self._files,
            revoked=self.selection.snapshot.revoked,
            binaries={path: b64encode(file.data).decode() for path, file in self._promoted_files.items()},
            executables=sorted(path for path, file in self._promoted_files.items() if file.executable),
        )

    @cached_property
    def fingerprint(self) -> str:
        # The catalogs name each promoted mod's served version, which stands for its files.
        rest = [self.settings(epoch=0), self.selection.snapshot.revoked, list(self._files)]
        digest = sha256(json.dumps(rest, sort_keys=True).encode())
        for text in self._files.values():
            digest.update(f"\0{text}".encode())
        return digest.hexdigest()

    @cached_property
    def _files(self) -> dict[str, str]:
        guard = guard_marketplace_files() | {f"{GUARD_NAME}/{ADMIT_LIST_FILE}": self.admit_list}
        files = {f"{GUARD_MARKETPLACE}/{path}": text for path, text in guard.items()}
        promoted = self.selection.promoted
        for marketplace, offer in self.selection.offers.items():
            names = [name for name, home in map(split_id, promoted) if home == marketplace]
            files[f"{marketplace}/{CATALOG}"] = offer.catalog_text({name: f"./{name}" for name in names})
        return files

    @cached_property
    def _promoted_files(self) -> dict[str, File]:
        """From a directory catalog, only a plugin that is read in place can leave the user tier."""
        files: dict[str, File] = {}
        for plugin in self.selection.promoted:
            name, marketplace = split_id(plugin)
            release_id = self.selection.offers[marketplace].listed[name].release_id
            copy = ServedCopy.objects.get(review__marketplace__name=marketplace, review__release_id=release_id)
            tree = served_tree(copy.review.release, copy.manifest)
            files |= {f"{marketplace}/{name}/{path}": file for path, file in tree.items()}
        return files
