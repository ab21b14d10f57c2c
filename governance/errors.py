"""Errors that service functions raise; each interface shows their message as it is."""

from collections.abc import Callable


class Refused(Exception):
    """The request cannot be carried out as given. The message names the cause."""


class Invalid(Refused):
    """Some values are not acceptable. The message names fields as the API does; a form shows each beside its field."""

    def __init__(self, by_field: dict[str, list[str]]) -> None:
        self.by_field = by_field  # under "", what concerns no single field
        super().__init__(self.sentences(str))

    def sentences(self, label: Callable[[str], str]) -> str:
        return " ".join(
            f"{label(name)}: {message}" if name else message
            for name, messages in self.by_field.items()
            for message in messages
        )


class Conflict(Refused):
    """The request is well formed, but the present state does not allow it."""


class TooLarge(Refused):
    """The request's body is over its limit."""
