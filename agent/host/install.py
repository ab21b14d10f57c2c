"""Puts a bundle in place, puts it back after local edits, and takes it away."""

import base64
import logging
import os
import shutil
import sys
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

from agent.errors import AgentError
from agent.host import disk
from agent.host.layout import Layout
from agent.host.state import State, state_file
from agent.protocol.bundle import Bundle
from agent.settings.merge import Settings, SettingsError, parse, render

Files = dict[str, tuple[bytes, int]]  # Path -> contents and mode

log = logging.getLogger("modgate-agent")


def local_settings(layout: Layout, bundle: Bundle) -> Settings:
    """The bundle's settings with this host's paths."""
    return parse(_settings_text(layout, bundle))


def check_unclaimed(layout: Layout) -> None:
    """Before enrolling: whatever is at one of the agent's paths, if no agent put it there, is somebody else's."""
    if is_claimed(layout):
        return
    for path in (layout.settings_file, layout.current, layout.trees, layout.spool, layout.git_config):
        if os.path.lexists(path):
            raise AgentError(f"{path} exists and this agent did not write it. Rename it, then enrol again.")
    if (
        layout.install.exists()
        and any(layout.install.iterdir())
        and not disk.is_ours(layout.install, disk.PUBLIC_FOLDER)
    ):
        raise AgentError(f"{layout.install} holds other files, and the agent would open it to every user. Move them.")


def is_claimed(layout: Layout) -> bool:
    """Whether an agent has been at work here, even if its state has since been lost."""
    return state_file(layout).exists() or _current_tree(layout) is not None


def apply(layout: Layout, bundle: Bundle, state: State) -> bool:
    """Make the host match the bundle and save `state` with it. Returns whether the policy's files changed.

    Everything is written before anything is renamed, so a full disk changes nothing. The state goes first, so
    the next run finishes after a kill. The files go before the settings, whose new epoch makes the guard read them.
    """
    try:
        local_settings(layout, bundle)
    except SettingsError as error:
        raise AgentError(f"Bundle {bundle.serial} would stop the client: its settings file {error}.") from None
    settings, files = _settings_text(layout, bundle), _files(layout, bundle)
    _prepare_folders(layout)
    with ExitStack() as stack:
        stack.callback(_prune_trees, layout)
        renames = []
        if not disk.holds(state_file(layout), state.encode(), disk.PRIVATE_FILE):
            staged_state = stack.enter_context(disk.staged(state_file(layout), state.encode(), disk.PRIVATE_FILE))
            renames.append((staged_state, state_file(layout)))
        if not _tree_matches(layout, files):
            tree = _write_tree(layout, bundle.serial, files)
            renames.append((stack.enter_context(disk.staged_link(layout.current, tree)), layout.current))
        if not disk.holds(layout.settings_file, settings):
            renames.append((stack.enter_context(disk.staged(layout.settings_file, settings)), layout.settings_file))
        for source, target in renames:
            _clear_the_way(target)
            disk.commit(source, target)
    return any(target != state_file(layout) for _, target in renames)


def files_are_intact(layout: Layout, bundle: Bundle) -> bool:
    return _tree_matches(layout, _files(layout, bundle))


def remove(layout: Layout) -> None:
    """The settings go first, so that the client never sees a policy whose guard is missing."""
    layout.settings_file.unlink(missing_ok=True)
    disk.sweep(layout.settings_file.parent)
    with suppress(OSError):  # it stays if it holds other people's files
        layout.settings_file.parent.rmdir()
    _delete(layout.current)
    _delete(layout.trees)
    try:
        _delete(layout.spool)
    except (OSError, RecursionError):  # users can nest folders in it without end
        log.warning("Could not remove all that users left in %s.", layout.spool)
    disk.sweep(layout.install)


def _settings_text(layout: Layout, bundle: Bundle) -> bytes:
    return layout.fill(render(bundle.settings)).encode()


def _files(layout: Layout, bundle: Bundle) -> Files:
    contents = {path: base64.b64decode(data) for path, data in bundle.binaries.items()}
    for path, text in bundle.files.items():
        contents[path] = (layout.fill(text) if path.endswith(".json") else text).encode()
    programs = set(bundle.executables)
    return {path: (data, disk.PROGRAM if path in programs else disk.PUBLIC_FILE) for path, data in contents.items()}


def _prepare_folders(layout: Layout) -> None:
    disk.make_folder(layout.install)
    disk.make_folder(layout.trees)
    disk.make_folder(layout.spool, disk.DROP_BOX)
    # A client that cannot read these warns, and then runs with no policy.
    disk.open_to_users(layout.managed)
    disk.open_to_users(layout.settings_file.parent)
    for folder in (layout.install, layout.state, layout.settings_file.parent):
        disk.sweep(folder)


def _tree_matches(layout: Layout, files: Files) -> bool:
    tree = _current_tree(layout)
    if not tree or not disk.is_ours(tree, disk.PUBLIC_FOLDER):
        return False
    folders = {parent for path in files for parent in (tree / path).parents if tree in parent.parents}
    return (
        set(tree.rglob("*")) == folders | {tree / path for path in files}
        and all(disk.is_ours(folder, disk.PUBLIC_FOLDER) for folder in folders)
        and all(disk.holds(tree / path, *file) for path, file in files.items())
    )


def _current_tree(layout: Layout) -> Path | None:
    if not layout.current.is_symlink():
        return None
    tree = layout.install / layout.current.readlink()
    return tree if tree.parent == layout.trees else None


def _write_tree(layout: Layout, serial: int, files: Files) -> Path:
    tree = layout.trees / f"{serial}-{uuid.uuid4().hex[:8]}"
    disk.make_folder(tree)
    for path, file in files.items():
        disk.make_folder((tree / path).parent)
        disk.write(tree / path, *file)
    disk.sync_folder(layout.trees)
    return tree


def _clear_the_way(target: Path) -> None:
    """A rename replaces neither a folder nor, on Windows, a link to one. Until it follows, no user mod loads."""
    if target.is_dir() and (sys.platform == "win32" or not target.is_symlink()):
        _delete(target)


def _prune_trees(layout: Layout) -> None:
    for tree in set(layout.trees.iterdir()) - {_current_tree(layout)}:
        with suppress(OSError):  # open on Windows, perhaps; the next run tries again
            _delete(tree)


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
