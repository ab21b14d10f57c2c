"""After a restore, a host shows the server its bundle, and keeps it while the restored one is looser."""

import json
from copy import deepcopy
from dataclasses import replace
from typing import Any

from agent.host.download import Offer
from agent.host.state import State
from agent.json_values import listed, section
from agent.protocol.bundle import Bundle
from agent.protocol.parts import attach, is_compared, part_hash, part_text, reachable
from agent.settings.plugin_ids import split_id

GUARD = "modgate-guard@modgate"
ADMIT_LIST = "modgate/modgate-guard/admit.json"
CATALOG = "{}/.claude-plugin/marketplace.json"


def evidence(state: State, offer: Offer) -> bytes:
    """The host's manifest, with those of its parts that the offered bundle lacks. One from 0.1.0 has no signature."""
    roots = [root for name, root in state.manifest["parts"].items() if is_compared(name)]
    texts = (state.parts[part] for part in {*reachable(roots, state.parts)} - offer.parts.keys())
    return attach((state.signed or json.dumps({"payload": json.dumps(state.manifest)})).encode(), texts)


def tightened(held: Bundle, offered: Bundle) -> Bundle:
    """`held`, with the revocations, blocks and lockdown of `offered`. It never allows anything that `held` does not."""
    admit, theirs = (json.loads(bundle.files.get(ADMIT_LIST, "{}")) for bundle in (held, offered))
    names = {name for digest, name in offered.revoked.items() if digest not in held.revoked}
    blocks = {*listed(theirs, "blocked")} - {*listed(admit, "blocked")}
    locks_down = _guard_options(offered).get("mode") == "lockdown" != _guard_options(held).get("mode")
    if not admit or not (names or blocks or locks_down):
        return held
    copies = {copy["digest"]: copy for copy in (*listed(admit, "revoked"), *listed(theirs, "revoked"))}
    admit |= {"revoked": list(copies.values()), "blocked": sorted({*listed(admit, "blocked"), *blocks})}
    if messages := section(theirs, "messages"):
        admit["messages"] = section(admit, "messages") | messages
    result = replace(deepcopy(held), revoked=held.revoked | offered.revoked)
    blocked = {entry.lower() for entry in blocks}
    for plugin, listing in section(admit, "plugins").items():
        name = split_id(plugin).name
        if blocked & {plugin.lower(), name.lower()}:
            _switch_off(result, plugin)
        elif name in names:
            _drop_revoked(result, offered, plugin, listing, section(theirs, "plugins", plugin))
    result.files[ADMIT_LIST] = part_text(admit)
    if locks_down:
        _lock_down(result, offered)
    # A new epoch makes open sessions judge their mods again.
    options = _guard_options(result)
    options["epoch"] = str(int(part_hash(f"{options.get('mode')} {result.files[ADMIT_LIST]}")[:12], 16))
    return result


def _guard_options(bundle: Bundle) -> dict[str, Any]:
    return section(bundle.settings, "pluginConfigs", GUARD, "options")


def _lock_down(bundle: Bundle, offered: Bundle) -> None:
    """The guard then refuses the required mods, so they stop being required, or the host would be unprotected."""
    _guard_options(bundle)["mode"] = "lockdown"
    promoted = {*listed(bundle.settings, "prependPlugins"), *listed(bundle.settings, "appendPlugins")}
    ours, theirs = (section(each.settings, "enabledPlugins") for each in (bundle, offered))
    for plugin in [plugin for plugin, on in ours.items() if on and not theirs.get(plugin) and plugin not in promoted]:
        del ours[plugin]


def _drop_revoked(bundle: Bundle, offered: Bundle, plugin: str, ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    """Keeps only releases that both bundles admit, since the server may not know how it once served the revoked one."""
    admitted = {release["digest"] for release in listed(theirs, "releases")}
    ours["releases"] = [release for release in listed(ours, "releases") if release["digest"] in admitted]
    name, marketplace = split_id(plugin)
    promoted_files, new_files = (_files_of(each, plugin) for each in (bundle, offered))
    if not ours["releases"] or (promoted_files and promoted_files != new_files):
        _switch_off(bundle, plugin)
    elif (entry := _entry(offered, plugin)) and isinstance(entry["source"], dict) and not promoted_files:
        _set_entry(bundle, name, marketplace, entry)  # so that the client updates to a good release


def _switch_off(bundle: Bundle, plugin: str) -> None:
    section(bundle.settings, "enabledPlugins")[plugin] = False
    for key in {"prependPlugins", "appendPlugins"} & bundle.settings.keys():
        bundle.settings[key] = [other for other in bundle.settings[key] if other != plugin]
    for path in _files_of(bundle, plugin):
        del bundle.binaries[path]
    _set_entry(bundle, *split_id(plugin), None)


def _files_of(bundle: Bundle, plugin: str) -> dict[str, str]:
    """A promoted mod travels in the bundle. Any other has no files there."""
    name, marketplace = split_id(plugin)
    return {path: data for path, data in bundle.binaries.items() if path.startswith(f"{marketplace}/{name}/")}


def _entry(bundle: Bundle, plugin: str) -> dict[str, Any] | None:
    name, marketplace = split_id(plugin)
    catalog = json.loads(bundle.files.get(CATALOG.format(marketplace), "{}"))
    return next((entry for entry in listed(catalog, "plugins") if entry["name"] == name), None)


def _set_entry(bundle: Bundle, name: str, marketplace: str, entry: dict[str, Any] | None) -> None:
    if text := bundle.files.get(path := CATALOG.format(marketplace)):
        catalog = json.loads(text)
        entries = (entry if old["name"] == name else old for old in catalog["plugins"])
        bundle.files[path] = part_text(catalog | {"plugins": [each for each in entries if each]})
