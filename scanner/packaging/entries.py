"""Folds a marketplace entry into its plugin, so that the plugin's files alone load as the entry would have."""

import json
from typing import Any

from scanner.documents import Document, listed, mapping, string, without
from scanner.packaging.repository import inside, parents
from scanner.packaging.tree import File, Tree

MANIFEST = ".claude-plugin/plugin.json"
HOOKS = "hooks/hooks.json"

CATALOG_KEYS = ("source", "strict", "category", "tags", "relevance", "headers", "headersHelper", "metadata")
# The keys that an entry adds to a plugin. Each has the folder that the client reads if a manifest lacks it.
COMPONENTS = {
    "commands": "commands",
    "agents": "agents",
    "skills": "",
    "outputStyles": "output-styles",
    "themes": "themes",
}


def conflict(files: Tree, entry: dict[str, Any]) -> str:
    """Returns why the client would not load this entry, or an empty string."""
    declared = [key for key in (*COMPONENTS, "hooks") if entry.get(key)]
    if entry.get("strict") is False and MANIFEST in files and declared:
        return f'The entry has "strict": false and declares {", ".join(declared)}, but the plugin has a plugin.json.'
    return ""


def fold(tree: Tree, entry: dict[str, Any], at_catalog_root: bool = False) -> Tree:
    """Returns the plugin's files with the entry applied. A file that the entry does not change keeps its bytes."""
    files = dict(tree)
    original = _read(files, MANIFEST)
    if MANIFEST in files and not original:
        return files  # the scan says what is wrong with it
    manifest = dict(original or without(entry, *CATALOG_KEYS, *COMPONENTS, "hooks"))
    if "version" in entry:
        manifest.setdefault("version", entry["version"])
    if entry.get("dependencies"):
        manifest["dependencies"] = _united(manifest.get("dependencies"), entry["dependencies"])
    for key, folder in COMPONENTS.items():
        if added := _existing(files, entry.get(key)):
            own = manifest.get(key) or _default(files, key, folder)
            manifest[key] = own | _named(files, added) if isinstance(own, dict) else _united(own, added)
    if at_catalog_root and _existing(files, entry.get("skills")):
        _drop_unlisted_skills(files, manifest)
    if events := mapping(entry.get("hooks")):  # the client takes no other form from an entry
        _replace_hooks(files, manifest, events)
    if manifest != original:
        _write(files, MANIFEST, manifest)
    return files


def _read(files: Tree, path: str) -> dict[str, Any]:
    try:
        return mapping(Document(path, files[path].data).value)
    except (KeyError, ValueError):
        return {}


def manifest_name(files: Tree) -> str:
    return string(_read(files, MANIFEST).get("name"))


def _write(files: dict[str, File], path: str, value: dict[str, Any]) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False) + "\n"
    files[path] = File(text.encode(errors="backslashreplace"))


def _united(own: object, added: object) -> list[object]:
    return list({json.dumps(item): item for item in listed(own) + listed(added)}.values())


def _existing(files: Tree, paths: object) -> list[str]:
    """Returns the paths that exist. The client ignores a missing one in an entry, but refuses it in a manifest."""
    if not paths:
        return []
    present = {*files, *(folder for path in files for folder in parents(path))}
    return [path for path in filter(string, listed(paths)) if inside("", path) in present]


def _markdown(files: Tree, folders: set[str | None]) -> list[str]:
    return sorted(f"./{path}" for path in files if path.endswith(".md") and folders & {path, *parents(path)})


def _default(files: Tree, key: str, folder: str) -> list[str]:
    if key == "agents":  # the only key that takes no folders
        return _markdown(files, {folder})
    return _existing(files, f"./{folder}") if folder else []


def _named(files: Tree, paths: list[str]) -> dict[str, Any]:
    """Returns commands as `{name: {"source": path}}`, for a manifest that already lists its own in that form."""
    paths = _markdown(files, {inside("", path) for path in paths})
    return {path.rpartition("/")[2].removesuffix(".md"): {"source": path} for path in paths}


def _drop_unlisted_skills(files: dict[str, File], manifest: dict[str, Any]) -> None:
    """Deletes the SKILL.md of each skill that the entry does not list, as several entries share these files."""
    kept = {inside("", path) for path in filter(string, listed(manifest["skills"]))}
    for path in list(files) if "skills" not in kept else ():
        folder, _, name = path.rpartition("/")
        if name == "SKILL.md" and folder.rpartition("/")[0] == "skills" and folder not in kept:
            del files[path]


def _replace_hooks(files: dict[str, File], manifest: dict[str, Any], events: dict[str, Any]) -> None:
    """Puts the entry's hooks in the manifest, and removes the plugin's own hooks for the same events."""
    own = listed(manifest.get("hooks"))
    for path in {HOOKS, *(inside("", path) or "" for path in filter(string, own))}:
        fields = _read(files, path)
        if not mapping(fields.get("hooks")).keys().isdisjoint(events):
            _write(files, path, fields | {"hooks": without(fields["hooks"], *events)})
    kept = [without(item, *events) if isinstance(item, dict) else item for item in own]
    manifest["hooks"] = [*filter(None, kept), events] if any(kept) else events
