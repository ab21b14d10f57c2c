"""The guard's epoch. A new one reloads every mod in every open session, so it changes only when policy tightens."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from policies.policy.document import MODES

Json = dict[str, Any]


class Terms(NamedTuple):
    """What a bundle lets load."""

    mode: str
    admit_list: str


class Issued(NamedTuple):
    terms: Terms
    epoch: int


def next_epochs(held: Sequence[Issued], wanted: Sequence[Terms], fresh: int, hosts_move_back: bool) -> list[int]:
    """Epochs for a group's new bundles. `held` and `wanted` are the stable one, then the candidate if there is one.

    A host can sleep through any number of bundles, so an epoch is kept only where nothing issued under it is lost.
    """
    if len(wanted) == 1:
        # After a rollout, most hosts come from whichever bundle has the terms that remain.
        return [_keep(sorted(held, key=lambda old: old.terms != wanted[0]), wanted[0]) or fresh]

    def both(stable_origins: Sequence[Issued]) -> list[int]:
        stable = Issued(wanted[0], _keep(stable_origins, wanted[0]) or fresh)
        return [stable.epoch, _keep([*held[1:], stable, *held[:1]], wanted[1]) or fresh + 1]

    stable, candidate = both(held if hosts_move_back else held[:1])
    # Once the candidate leaves an epoch that they shared, the stable bundle alone answers for what it allowed.
    if any(stable == old.epoch != candidate for old in held[1:]):
        return both(held)
    return [stable, candidate]


def _keep(origins: Sequence[Issued], terms: Terms) -> int | None:
    """The first epoch under which no host coming from `origins` would lose something unnoticed."""
    spent = {old.epoch for old in origins if tightens(old.terms, terms)}
    return next((old.epoch for old in origins if old.epoch not in spent), None)


@lru_cache(maxsize=4)  # many groups ask the same question in a row
def tightens(old: Terms, new: Terms) -> bool:
    strictness: list[str] = list(MODES)
    if strictness.index(new.mode) > strictness.index(old.mode):
        return True
    if old.admit_list == new.admit_list:
        return False
    before, after = json.loads(old.admit_list), json.loads(new.admit_list)
    return _loses_a_release(before["plugins"], after["plugins"]) or _closes_a_way_round(before, after)


def _loses_a_release(before: Json, after: Json) -> bool:
    for plugin_id, listing in before.items():
        kept = after.get(plugin_id)
        if kept == listing:
            continue
        if kept is None or kept["tier"] != listing["tier"]:
            return True
        releases = {release["digest"]: release for release in kept["releases"]}
        if not all(_covers(releases.get(release["digest"]), release) for release in listing["releases"]):
            return True
    return False


def _covers(new: Json | None, old: Json) -> bool:
    if new is None or new.get("skipped") != old.get("skipped"):
        return False
    return all(limit not in new or (limit in old and {*old[limit]} <= {*new[limit]}) for limit in ("programs", "hosts"))


def _closes_a_way_round(before: Json, after: Json) -> bool:
    """Whether something that loaded unapproved, by an exemption or an exception, may now be refused."""
    exemptions = [name for name in ("exemptAuthors", "exemptModuleless") if before[name]]
    if not exemptions and not before["exceptions"]:
        return False
    return (
        not all(after[name] for name in exemptions)
        or not all(any(_outlasts(new, old) for new in after["exceptions"]) for old in before["exceptions"])
        or not {*after["blocked"]} <= {*before["blocked"]}
        or not {item["digest"] for item in after["revoked"]} <= {item["digest"] for item in before["revoked"]}
    )


def _outlasts(new: Json, old: Json) -> bool:
    return bool(
        new["plugin"] == old["plugin"] and new["digest"] in ("", old["digest"]) and new["expires"] >= old["expires"]
    )
