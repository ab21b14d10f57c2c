"""How two policies differ, what one edit undoes of another, and merging two edits of one policy."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from policies.policy.document import Document, Policy

_ABSENT: Any = object()


class Change(NamedTuple):
    """What was taken out of one field and put into it, such as `permissions.deny: Read(.env)` in `settings`."""

    field: str
    removed: list[str]
    added: list[str]

    @property
    def label(self) -> str:
        return self.field.replace("_", " ").capitalize()

    def __str__(self) -> str:
        halves = (("removes", self.removed), ("adds", self.added))
        return f"{self.field} {' and '.join(f'{verb} ' + ', '.join(parts) for verb, parts in halves if parts)}"


def changed_fields(old: Policy, new: Policy) -> tuple[Document, Document]:
    """The old and the new values of the fields that differ."""
    before, after = old.to_document(), new.to_document()
    names = [name for name in after if not same_json(before[name], after[name])]
    return {name: before[name] for name in names}, {name: after[name] for name in names}


def same_policy(one: Policy, other: Policy) -> bool:
    return same_json(one.to_document(), other.to_document())


def same_json(one: object, other: object) -> bool:
    """Compares as the client would. In Python 1 == True, but not in JSON."""
    return _text(one) == _text(other)


def _text(value: object) -> str:
    return "" if value is _ABSENT else json.dumps(value, sort_keys=True)


def changes(old: Policy, new: Policy) -> list[Change]:
    """A change for each field that differs. A list whose order changed is shown whole."""
    before, after = changed_fields(old, new)
    found = []
    for name in after:
        was, now = _parts(before[name]), _parts(after[name])
        common = {*was} & {*now}
        if [part for part in was if part in common] != [part for part in now if part in common]:
            common = set()
        found.append(Change(name, *([part for part in parts if part not in common] for parts in (was, now))))
    return found


def _parts(value: object, path: str = "") -> list[str]:
    if isinstance(value, dict):
        return [part for key in sorted(value) for part in _parts(value[key], f"{path}.{key}" if path else key)]
    items = value if isinstance(value, list) else [value]
    texts = [item if isinstance(item, str) else _text(item) for item in items]
    return [f"{path}: {text}" if path else text for text in texts if text or path]


def undone(base: Policy, edited: Policy, new: Policy) -> list[Change]:
    """The changes from `edited` to `new` that take back what the edit of `base` did.

    If the edit blocked `a`, and `new` blocks only `b`, that is the removal of `a`, without the addition of `b`.
    """
    made = {change.field: change for change in changes(base, edited)}
    found = []
    for change in changes(edited, new):
        if earlier := made.get(change.field):
            added, removed = {*earlier.added}, {*earlier.removed}
            lost = [part for part in change.removed if part in added]
            back = [part for part in change.added if part in removed]
            if lost or back:
                found.append(Change(change.field, lost, back))
    return found


def merged(base: Policy, ours: Policy, theirs: Policy) -> Policy:
    """`theirs`, with the edit that turned `base` into `ours`. Where both set one value, ours wins."""
    return Policy(**_merge(base.to_document(), ours.to_document(), theirs.to_document()))


def _merge(base: Any, ours: Any, theirs: Any) -> Any:
    if same_json(ours, base):
        return theirs
    if same_json(theirs, base):
        return ours
    # A removed object or list counts as an empty one, so that what the other side added to it survives.
    present = [value for value in (base, ours, theirs) if value is not _ABSENT]
    if all(isinstance(value, dict) for value in present):
        return dict(_merge_objects(*({} if value is _ABSENT else value for value in (base, ours, theirs))))
    if all(isinstance(value, list) for value in present):
        return _merge_lists(*([] if value is _ABSENT else value for value in (base, ours, theirs)))
    return ours


def _merge_objects(base: Document, ours: Document, theirs: Document) -> Iterator[tuple[str, Any]]:
    for key in theirs | ours:
        if (value := _merge(*(side.get(key, _ABSENT) for side in (base, ours, theirs)))) is not _ABSENT:
            yield key, value


def _merge_lists(base: list[Any], ours: list[Any], theirs: list[Any]) -> list[Any]:
    """Our items in our order, less those that they removed, then those that they added."""
    in_base, in_ours, in_theirs = ({*map(_text, side)} for side in (base, ours, theirs))
    removed, seen = in_base - in_theirs, in_base | in_ours
    return [item for item in ours if _text(item) not in removed] + [item for item in theirs if _text(item) not in seen]
