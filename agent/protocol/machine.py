"""What a host says of the machine that it runs on."""

from typing import Any, NamedTuple, Self

from agent.json_values import section
from agent.protocol.report import clean_text


class Machine(NamedTuple):
    """Two hashes, each blank where the system does not give the id."""

    system_id: str = ""  # of this installation of the operating system; a copied disk has the same
    hardware_id: str = ""  # of the computer or virtual machine; it outlives a new installation

    @classmethod
    def of(cls, document: Any) -> Self:
        return cls(*(clean_text(section(document, "machine").get(name), 64) for name in cls._fields))

    def differs_from(self, other: Self) -> bool:
        """Whether these are surely two machines. An id that either lacks says nothing."""
        return any(ours and theirs and ours != theirs for ours, theirs in zip(self, other, strict=True))
