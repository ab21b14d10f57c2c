"""Reads the policy sources that outrank managed settings files: MDM, and server-managed settings."""

import json
import plistlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from xml.parsers.expat import ExpatError

from agent.host.client_folders import ClientFolder
from agent.host.layout import Layout
from agent.settings.locations import PREFERENCES_DOMAIN, PREFERENCES_FOLDER, REGISTRY_KEY
from agent.settings.merge import Settings, SettingsError, parse


def higher_sources(layout: Layout, folders: list[ClientFolder]) -> Iterator[tuple[str, Settings]]:
    """Each source's name and settings. Server-managed ones show only in the copy that each user's client caches."""
    for folder in folders:
        where = "" if folder.path.name == ".claude" else f" in {folder.path}"
        yield f"Server-managed settings (cached for {folder.user}{where})", folder.read("remote-settings.json")
    if layout.system == "macos":
        yield from _profiles(layout)
    if layout.system == "windows" and not layout.root:
        yield rf"MDM policy HKLM\{REGISTRY_KEY}", _registry()


def _profiles(layout: Layout) -> Iterator[tuple[str, Settings]]:
    folder, name = layout.path(PREFERENCES_FOLDER), f"{PREFERENCES_DOMAIN}.plist"
    for path in (folder / name, *sorted(folder.glob(f"*/{name}"))):
        with suppress(OSError, ValueError, ExpatError, SettingsError):
            # Through JSON, since a plist may hold dates and bytes.
            yield f"MDM profile {path}", parse(json.dumps(plistlib.loads(path.read_bytes()), default=str).encode())


def _registry() -> Settings:
    if sys.platform == "win32":
        import winreg

        with suppress(OSError, SettingsError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, REGISTRY_KEY) as key:
            return parse(str(winreg.QueryValueEx(key, "Settings")[0]).encode())
    return {}
