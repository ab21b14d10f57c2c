"""What a host is sent of its bundle: the manifest with the parts that changed, and other parts when it asks."""

import gzip
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache

from django.db.models.functions import Length

from agent.protocol.parts import attach
from policies.bundles import parts
from policies.fleet.restores.history import predates_a_restore
from policies.fleet.roster import Wanted
from policies.models import Bundle, Part

# Beyond these, a host asks for parts itself.
MAX_PARTS_ATTACHED, MAX_BYTES_ATTACHED = 40, 200_000
MAX_BYTES_ANSWERED = 8 * 2**20  # but always at least one part

Named = tuple[tuple[str, str], ...]


@lru_cache(maxsize=1024)
def update(wanted: Wanted, held_serial: int) -> bytes:
    """The signed manifest, with the parts that the bundle of `held_serial` lacks if they are few. Compressed."""
    new, changed = _bundle(wanted.serial), []
    with suppress(Bundle.DoesNotExist):
        changed = [(part, _bundle(held_serial).parts.get(name, "")) for name, part in new.parts.items()]
    attached = _new_parts(tuple(pair for pair in changed if pair[0] != pair[1]))
    notes = {"restored": True} if predates_a_restore(held_serial) else {}
    return gzip.compress(attach(bytes(new.signed), attached, **notes), compresslevel=6, mtime=0)


def requested(wanted: Wanted, hashes: Iterable[str]) -> bytes:
    """Those of the parts that belong to the host's own bundle, as many as fit one answer. Compressed."""
    permitted = [_under(root) for root in _bundle(wanted.serial).parts.values()]
    allowed = [part for part in hashes if any(part in tree for tree in permitted)]
    return gzip.compress(attach(b"{}", _texts(allowed, MAX_BYTES_ANSWERED, at_least=1)), compresslevel=1, mtime=0)


@lru_cache(maxsize=1024)
def _bundle(serial: int) -> Bundle:
    """By serial, since a restored database can hand out a row id twice."""
    return Bundle.objects.only("signed").get(serial=serial)


@lru_cache(maxsize=512)
def _under(root: str) -> frozenset[str]:
    return frozenset(parts.reachable([root]))


@lru_cache(maxsize=64)  # after a decision, every group has the same change
def _new_parts(level: Named) -> list[str]:
    """The texts under each new hash that its old one lacks. `level` has pairs of a new hash and an old one."""
    found: list[str] = []
    while level and len(found) + len(level) <= MAX_PARTS_ATTACHED:
        found += (new for new, _ in level)
        children: Mapping[str, Mapping[str, str]] = parts.children({part for pair in level for part in pair})
        level = tuple(
            (child, before)
            for new, old in level
            for name, child in children.get(new, {}).items()
            if child != (before := children.get(old, {}).get(name, ""))
        )
    return _texts(found, MAX_BYTES_ATTACHED, at_least=0)


def _texts(hashes: list[str], room: int, at_least: int) -> list[str]:
    chosen: list[str] = []
    for part, size in Part.objects.filter(pk__in=hashes).values_list("pk", Length("text")):
        if size <= room or len(chosen) < at_least:
            chosen.append(part)
            room -= size
    return sorted(text for _, text in parts.texts(chosen))
