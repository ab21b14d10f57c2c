"""Which hosts' clients would refuse to start under a policy's range of versions."""

from typing import NamedTuple

from agent.settings.versions import parse_version
from policies.bundles.compile import Compiled

TOO_OLD, TOO_NEW = "client", "client-too-new"


class VersionRange(NamedTuple):
    lowest: tuple[int, ...] | None
    highest: tuple[int, ...] | None

    @classmethod
    def of(cls, compiled: Compiled) -> "VersionRange":
        """Read from the managed settings, since a ceiling can come from `maximum_version` or through `settings`."""
        settings = compiled.settings(0)
        return cls(*(parse_version(settings.get(f"required{end}Version")) for end in ("Minimum", "Maximum")))

    def stops(self, version: str) -> str | None:
        """Why a client of this version would not start. None if it would, or if the text is no version."""
        if have := parse_version(version):
            if self.lowest and have < self.lowest:
                return TOO_OLD
            if self.highest and have > self.highest:
                return TOO_NEW
        return None

    def narrows(self, old: "VersionRange") -> bool:
        """Whether some client that starts under `old` would not start under this range."""
        raised = self.lowest and (not old.lowest or self.lowest > old.lowest)
        lowered = self.highest and (not old.highest or self.highest < old.highest)
        return bool(raised or lowered)
