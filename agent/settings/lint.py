"""Finds managed settings that the client accepts and then does not enforce."""

import difflib
import re
from collections.abc import Iterator
from typing import Any

from agent.json_values import listed, section
from agent.settings.lint_marketplaces import CatalogReader, check_marketplaces, declared_sources, is_remote
from agent.settings.merge import (
    MAX_SETTINGS_BYTES,
    ONLY,
    SEC_DEFAULT,
    SEC_DEFAULT_SHORT,
    Settings,
    load_order,
    render,
    sec_default_options,
)
from agent.settings.plugin_ids import split_id
from agent.settings.problem import Problem
from agent.settings.versions import parse_version

SEC_DEFAULT_OPTIONS = (ONLY, "allowModsToOverrideDenyRules", "forceHotReloadPrompt")
_OPTIONS_PATH = ("pluginConfigs", SEC_DEFAULT, "options")
_OPTIONS_KEY = ".".join(_OPTIONS_PATH)
_CUSTOMIZATIONS = ("skills", "agents", "hooks", "mcp")
_FIRST_WITH_REMOTE_ORG_MODS = (2, 1, 325)

_TYPE_NAMES = {dict: "an object", list: "a list", bool: "true or false", str: "a string"}
_TYPES: dict[str, type] = {
    "additionalMarketplaces": dict,
    "allowManagedHooksOnly": bool,
    "allowedMarketplaces": list,
    "appendPlugins": list,
    "blockedMarketplaces": list,
    "disableAllHooks": bool,
    "disableCommandPluginSources": bool,
    "disableSideloadFlags": bool,
    "enabledPlugins": dict,
    "env": dict,
    "extraKnownMarketplaces": dict,
    "permissions": dict,
    "pluginConfigs": dict,
    "policyHelper": dict,
    "prependPlugins": list,
    "requiredMaximumVersion": str,
    "requiredMinimumVersion": str,
    "strictKnownMarketplaces": list,
    "syncClaudeAiPlugins": bool,
}
_SPELLINGS = {key.lower(): key for key in (*_TYPES, *SEC_DEFAULT_OPTIONS, "strictPluginOnlyCustomization")}


def lint(settings: Settings, read_catalog: CatalogReader = lambda path: None) -> list[Problem]:
    """Every problem in a whole (merged) policy. `read_catalog` gives the text of a local marketplace.json."""
    whole = (_whole_file, _spellings, _misplaced_options)
    return [problem for check in whole for problem in check(settings)] + lint_values(settings, read_catalog)


def lint_values(settings: Settings, read_catalog: CatalogReader = lambda path: None) -> list[Problem]:
    """The problems with keys that the client acts on. Quick enough for files that a user wrote."""
    checks = (_types, _plugin_configs, _sec_default, _enabled_plugins, _load_order, _versions, _conflicts)
    return [problem for check in checks for problem in check(settings)] + [*check_marketplaces(settings, read_catalog)]


def accepted(document: Settings) -> Settings:
    """What the client keeps of one file. It drops a key of the wrong shape before it merges the files."""
    dropped = {problem.key for problem in _types(document)}
    if any(problem.code == "bad-option-value" for problem in _plugin_configs(document)):
        dropped.add("pluginConfigs")
    dropped |= {key for key in ("prependPlugins", "appendPlugins") if not _is_strings(listed(document, key))}
    dropped.discard("strictKnownMarketplaces")  # the exception: with a wrong type it blocks every marketplace
    kept = {key: value for key, value in document.items() if key not in dropped}
    if enabled := section(kept, "enabledPlugins"):
        kept["enabledPlugins"] = {plugin: value for plugin, value in enabled.items() if isinstance(value, bool | list)}
    return kept


def errors(problems: list[Problem]) -> list[Problem]:
    return [problem for problem in problems if problem.severity == "error"]


def _whole_file(settings: Settings) -> Iterator[Problem]:
    if not settings:
        yield Problem("empty", "", "An empty policy enforces nothing, and sec-default does not load.")
    if len(render(settings)) > MAX_SETTINGS_BYTES:
        yield Problem("too-large", "", f"A settings file over {MAX_SETTINGS_BYTES:,} bytes stops the client.")


def _spellings(settings: Settings) -> Iterator[Problem]:
    for key in settings:
        if key not in _SPELLINGS.values() and len(key) < 50:
            for close in difflib.get_close_matches(key.lower(), _SPELLINGS, n=1, cutoff=0.92):
                yield Problem("misspelt-key", key, f"Unknown keys are ignored. Did you mean {_SPELLINGS[close]}?")


def _misplaced_options(value: Any, path: tuple[str, ...] = ()) -> Iterator[Problem]:
    for name, inner in section(value).items():
        if name in SEC_DEFAULT_OPTIONS and path != _OPTIONS_PATH:
            code = "option-misplaced" if path else "option-at-top-level"
            yield Problem(code, ".".join((*path, name)), f"Ignored here. Move it into {_OPTIONS_KEY}.")
        elif isinstance(inner, dict):
            yield from _misplaced_options(inner, (*path, name))


def _types(settings: Settings) -> Iterator[Problem]:
    for key, value in settings.items():
        if key in _TYPES:
            if not isinstance(value, _TYPES[key]):
                yield Problem("wrong-type", key, f"Must be {_TYPE_NAMES[_TYPES[key]]}.")
        elif key == "strictPluginOnlyCustomization" and not _is_customizations(value):
            yield Problem("wrong-type", key, f"Must be true, false or a list of: {', '.join(_CUSTOMIZATIONS)}.")
    for name, value in section(settings, "env").items():
        if not isinstance(value, str | int | float):
            yield Problem("wrong-type", f"env.{name}", "Must be a string.")
    for kind, rules in section(settings, "permissions").items():
        if kind in ("allow", "ask", "deny") and not _is_strings(rules):
            yield Problem("wrong-type", f"permissions.{kind}", "Must be a list of strings.")


def _is_strings(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _is_customizations(value: Any) -> bool:
    return isinstance(value, bool) or (isinstance(value, list) and all(item in _CUSTOMIZATIONS for item in value))


def _is_options(value: Any) -> bool:
    return isinstance(value, dict) and all(map(_is_option, value.values()))


def _is_option(value: Any) -> bool:
    return isinstance(value, str | int | float) or _is_strings(value)


def _plugin_configs(settings: Settings) -> Iterator[Problem]:
    dropped = "The client drops all of this file's pluginConfigs, sec-default's options included."
    for plugin, config in section(settings, "pluginConfigs").items():
        key = f"pluginConfigs.{plugin}"
        if plugin != SEC_DEFAULT and split_id(plugin.lower()).name in ("sec-default", "cc-plugin-sec-default"):
            yield Problem("short-id", key, f"Options reach sec-default only under its long id, {SEC_DEFAULT}.")
        if not isinstance(config, dict) or not isinstance(config.get("options", {}), dict):
            yield Problem("bad-option-value", key, f'Must be {{"options": {{...}}}}. {dropped}')
            continue
        for name in sorted(config.keys() - {"options", "mcpServers", *SEC_DEFAULT_OPTIONS}):
            yield Problem("options-level-missing", f"{key}.{name}", 'Ignored here. Move it inside "options".')
        servers = config.get("mcpServers", {})
        if not isinstance(servers, dict) or not all(map(_is_options, servers.values())):
            yield Problem("bad-option-value", f"{key}.mcpServers", f"Must hold each server's options. {dropped}")
        for name, value in config.get("options", {}).items():
            if not _is_option(value):
                message = f"Must be a string, number, boolean or list of strings. {dropped}"
                yield Problem("bad-option-value", f"{key}.options.{name}", message)


def _sec_default(settings: Settings) -> Iterator[Problem]:
    options = sec_default_options(settings)
    for name, value in options.items():
        key = f"{_OPTIONS_KEY}.{name}"
        if name not in SEC_DEFAULT_OPTIONS:
            yield Problem("misspelt-key", key, f"sec-default's options are {', '.join(SEC_DEFAULT_OPTIONS)}.")
        elif not isinstance(value, bool):
            yield Problem("not-boolean", key, 'Must be true or false, unquoted: even the string "false" turns it on.')
    if options.get(ONLY) is False:
        yield Problem("only-off", f"{_OPTIONS_KEY}.{ONLY}", "Off, so every installed mod may run.", "warning")
    if options.get("allowModsToOverrideDenyRules") is True:
        key = f"{_OPTIONS_KEY}.allowModsToOverrideDenyRules"
        yield Problem("deny-rules-overridable", key, "Any mod may run what a deny rule forbids.", "warning")
    if isinstance(settings.get("prependPlugins"), list) and SEC_DEFAULT not in load_order(settings, "prependPlugins"):
        message = f"Leaves out {SEC_DEFAULT}, so {ONLY} and the protection of deny rules are lost."
        yield Problem("sec-default-missing", "prependPlugins", message)
    for plugin in (SEC_DEFAULT, SEC_DEFAULT_SHORT):
        enabled = section(settings, "enabledPlugins").get(plugin)
        if enabled is False or isinstance(enabled, list):  # the client takes a list of versions as off
            yield Problem("sec-default-disabled", f"enabledPlugins.{plugin}", f"Turns off sec-default, and so {ONLY}.")


def _enabled_plugins(settings: Settings) -> Iterator[Problem]:
    for plugin, value in section(settings, "enabledPlugins").items():
        key = f"enabledPlugins.{plugin}"
        if not re.fullmatch(r"[^@\s]+@[^@\s]+", plugin):
            yield Problem("bad-id", key, "An id is NAME@MARKETPLACE; this one matches no plugin.")
        if not isinstance(value, bool):
            yield Problem("not-boolean", key, "Must be true or false. Anything else neither enables nor blocks.")


def _load_order(settings: Settings) -> Iterator[Problem]:
    sources, enabled = declared_sources(settings), section(settings, "enabledPlugins")
    minimum = parse_version(settings.get("requiredMinimumVersion")) or ()
    prepended = set(load_order(settings, "prependPlugins"))
    for key in ("prependPlugins", "appendPlugins"):
        if not _is_strings(listed(settings, key)):
            yield Problem("wrong-type", key, "Must be a list of ids, or it is read as unset.")
        for plugin in load_order(settings, key):
            marketplace = split_id(plugin).marketplace
            if key == "appendPlugins" and plugin in prepended:
                yield Problem("listed-twice", key, f"{plugin} is in prependPlugins too, so it is prepended.")
            elif marketplace == "builtin":
                continue
            elif enabled.get(plugin) is not True or marketplace not in sources:
                message = f"{plugin} is skipped unless enabledPlugins sets it true and its marketplace is declared."
                yield Problem("not-an-org-mod", key, message)
            elif is_remote(sources[marketplace]) and minimum < _FIRST_WITH_REMOTE_ORG_MODS:
                message = f"Clients before 2.1.325 load {plugin} as a user's mod. Raise requiredMinimumVersion."
                yield Problem("old-clients", key, message, "warning")


def _versions(settings: Settings) -> Iterator[Problem]:
    keys = ("requiredMinimumVersion", "requiredMaximumVersion")
    for key in keys:
        if isinstance(settings.get(key), str) and not parse_version(settings[key]):
            yield Problem("bad-version", key, "Ignored unless it is a full version, such as 2.1.358.")
    lowest, highest = (parse_version(settings.get(key)) for key in keys)
    if lowest and highest and lowest > highest:
        yield Problem("bad-version", keys[1], "Lower than requiredMinimumVersion, so no client can start.")
    if "minimumVersion" in settings and keys[0] not in settings:
        yield Problem("minimum-version", "minimumVersion", "Does not stop an old client. Use requiredMinimumVersion.")


def _conflicts(settings: Settings) -> Iterator[Problem]:
    prepended, env = load_order(settings, "prependPlugins"), section(settings, "env")
    if settings.get("disableAllHooks") is True and {*prepended, *load_order(settings, "appendPlugins")} - {SEC_DEFAULT}:
        yield Problem("hooks-disabled", "disableAllHooks", "Also stops the mods in the load order, a guard included.")
    if settings.get("allowManagedHooksOnly") is True and SEC_DEFAULT in prepended[1:]:
        message = f"Users' mods never load, so {prepended[0]} cannot admit approved ones."
        yield Problem("hooks-managed-only", "allowManagedHooksOnly", message)
    if settings.get("disableSideloadFlags") is True and env.get("CLAUDE_CODE_PLUGIN_DIRS"):
        yield Problem("sideload-conflict", "env.CLAUDE_CODE_PLUGIN_DIRS", "With disableSideloadFlags, no start works.")
    if "GIT_CONFIG_COUNT" in env:
        message = "Replaces users' own entries, and reaches the Bash tool."
        yield Problem("git-config-in-env", "env.GIT_CONFIG_COUNT", message, "warning")
    if "policyHelper" in settings and len(settings) > 1:
        yield Problem("policy-helper", "policyHelper", "The helper's output replaces every other key in these files.")
    if "pluginDigests" in settings:
        yield Problem("no-effect", "pluginDigests", "Deprecated: it pins nothing.")
