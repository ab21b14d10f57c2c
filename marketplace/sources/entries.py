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


def follow(parent: Source, remotes: Sequence[Remote]) -> list[str]:
    """Add or update a child for each entry, and return a sentence for each one that is refused."""
    if len(remotes) > MAX_CHILDREN:
        return [f"The marketplace points at {len(remotes):,} other places, and {MAX_CHILDREN:,} are followed at most."]
    children = {child.entry_name: child for child in parent.children.all()}
    own = set(parent.plugins.values_list("name", flat=True))
    problems, followed = [], set()
    for remote in remotes:
        try:
            check_name(remote.name)
            if remote.name in followed:
                raise Refused("An earlier entry has the same name.")
            followed.add(remote.name)
            _follow_one(parent, remote, children.get(remote.name))
            if remote.name in own:  # the plugin has moved out, and its name goes with it
                parent.plugins.filter(name=remote.name).update(gone=True)
        except Refused as error:
            problems.append(f"The entry {remote.name[:100]} is refused. {error}")
    return problems


def retire(parent: Source, layout: Layout) -> list[Source]:
    """Remove the children whose entries are gone. An entry that may only be unreadable is not gone."""
    remote = {remote.name for remote in layout.remotes}
    local = {site.entry["name"] for site in layout.sites if site.entry}
    unlisted = [child for child in parent.children.active() if child.entry_name not in remote]
    gone = [child for child in unlisted if not layout.problems or child.entry_name in local]
    for child in gone:
        registry.retire(SYSTEM, child)
        child.plugins.update(gone=True)
    return gone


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
