"""Reads a plugin's JavaScript or TypeScript module without running it. See docs/scanner-modules.md."""

from collections.abc import Mapping
from typing import Any

from scanner.module.result import Module
from scanner.packaging.tree import Tree


def analyse(files: Tree, entry: str, manifest: Mapping[str, Any], with_uses: bool = True) -> Module:
    """Analyse the module that starts at `entry`, a key of `files`. `manifest` is plugin.json, or empty."""
    # Imported here so that the catalogue can be used without loading the parser.
    from scanner.module.analysis import analyse_module

    return analyse_module(files, entry, manifest, with_uses)
