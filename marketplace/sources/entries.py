"""Keeps a marketplace's child sources in step with its entries."""

from collections.abc import Sequence

from governance.audit.log import SYSTEM, save_changes
from governance.errors import Refused
from governance.events import Event
from marketplace.models import Source
from marketplace.releases.names import check_name
from marketplace.releases.store import storable
from marketplace.sources import credentials, locations, registry
from scanner.packaging.discovery import Layout, Remote

MAX_CHILDREN = 5000


def checked(remotes: Sequence[Remote]) -> tuple[list[Remote], list[str]]:
    """The entries whose names can be followed, and a sentence for each of the others."""
    if len(remotes) > MAX_CHILDREN:
        many = f"The marketplace points at {len(remotes):,} other places, and {MAX_CHILDREN:,} are followed at most."
        return [], [many]
    usable: dict[str, Remote] = {}
    problems = []
    for remote in remotes:
        try:
            check_name(remote.name)
            if usable.setdefault(remote.name, remote) is not remote:
                raise Refused("An earlier entry has the same name.")
        except Refused as error:
            problems.append(_refusal(remote, error))
    return list(usable.values()), problems


def follow(parent: Source, remotes: Sequence[Remote]) -> list[str]:
    """Add or update a child for each entry, and return a sentence for each one that is refused."""
    names = [remote.name for remote in remotes]
    children = {child.entry_name: child for child in parent.children.filter(entry_name__in=names)}
    own = set(parent.plugins.filter(name__in=names).values_list("name", flat=True))
    problems = []
    for remote in remotes:
        try:
            _follow_one(parent, remote, children.get(remote.name))
            if remote.name in own:  # the plugin has moved out, and its name goes with it
                parent.plugins.filter(name=remote.name).update(gone=True)
        except Refused as error:
            problems.append(_refusal(remote, error))
    return problems


def gone(parent: Source, layout: Layout) -> list[Source]:
    """The children whose entries are gone. An entry that may only be unreadable is not gone."""
    remote = {remote.name for remote in layout.remotes}
    local = {site.entry["name"] for site in layout.sites if site.entry}
    unlisted = [child for child in parent.children.active() if child.entry_name not in remote]
    return [child for child in unlisted if not layout.problems or child.entry_name in local]


def _refusal(remote: Remote, error: Refused) -> str:
    return f"The entry {remote.name[:100]} is refused. {error}"


def _follow_one(parent: Source, remote: Remote, child: Source | None) -> None:
    location = locations.of_entry(remote.source)
    # An entry's `headers` may hold tokens. They are never sent, so they are not kept either.
    entry = storable({key: value for key, value in remote.entry.items() if key not in ("headers", "headersHelper")})
    entry["source"] = {"registry": remote.source.get("registry", "")} if location.kind == Source.Kind.NPM else {}
    if child is None:
        child = Source(entry=entry)
        save_changes(
            SYSTEM, Event.SOURCE_ADD, child, {**location._asdict(), "parent": parent, "entry_name": remote.name}
        )
    elif child.removed_at or (child.kind, child.url, child.ref, child.subpath, child.entry) != (*location, entry):
        # The marketplace must not be able to aim an admin's credentials at anything else, even on the same server.
        moved = (child.url, child.entry.get("source")) != (location.url, entry["source"])
        changes = {"entry": entry, "removed_at": None, **(credentials.NONE if moved else {})}
        registry.move(SYSTEM, child, location, changes)
