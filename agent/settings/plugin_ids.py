"""The client's plugin ids, NAME@MARKETPLACE. `splitId` in the guard is the twin of `split_id`."""

from typing import NamedTuple


class PluginId(NamedTuple):
    name: str
    marketplace: str  # empty for a bare name, which stands for that plugin from any marketplace

    def __str__(self) -> str:
        return f"{self.name}@{self.marketplace}" if self.marketplace else self.name


def split_id(text: str) -> PluginId:
    """The name ends at the first @, and the marketplace follows the last: `a@b@inline` is `a` from `inline`."""
    name, _, rest = text.partition("@")
    return PluginId(name, rest.rpartition("@")[2])
