"""Reviewers' notes on a release. They are part of the record, so they are never edited or deleted."""

from governance.audit.log import Actor, save_changes
from governance.errors import Refused
from governance.events import Event
from marketplace.models import Comment, Release
from marketplace.review.text import checked_text


def add_comment(actor: Actor, release: Release, text: str, path: str = "", line: int | None = None) -> Comment:
    if path and path not in release.files:
        raise Refused(f"{release} has no file {path!r}.")
    if line is not None and not path:
        raise Refused("Name the file that the line is in.")
    comment = Comment(author=str(actor))
    fields = {"release": release, "text": checked_text(text, "the comment"), "path": path, "line": line}
    save_changes(actor, Event.COMMENT_CREATE, comment, fields)
    return comment
