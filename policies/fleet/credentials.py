"""What a host's git token, or an export's, may read."""

from collections import defaultdict
from functools import lru_cache

from governance.audit.cache import until_audited_change
from governance.keys import hash_token
from policies.models import EXPORT_TOKEN_PREFIX, AccessVersion, Host, HostGroup

HOST_GIT_PREFIX = "mgg"


def git_reader(token: str) -> set[int] | None:
    """Returns the ids of the marketplaces of the token's group, or None for any other token."""
    prefix, token_hash = token.partition("_")[0], hash_token(token)
    if prefix == HOST_GIT_PREFIX:
        hosts = _groups_by_token(_access_version())
        if token_hash not in hosts:  # enrolled since the list was read
            hosts.update(Host.objects.active().filter(git_token_hash=token_hash).values_list("git_token_hash", "group"))
        group = hosts.get(token_hash)
    else:
        group = _exporting_group(token_hash) if prefix == EXPORT_TOKEN_PREFIX else None
    return None if group is None else _marketplaces_by_group().get(group, set())


@until_audited_change
def _access_version() -> str:
    return AccessVersion.objects.values_list("value", flat=True).first() or ""


@lru_cache(maxsize=1)
def _groups_by_token(access_version: str) -> dict[str, int]:
    """Every host, so that no host's first request needs a query. The argument is only the cache's key."""
    return dict(Host.objects.active().order_by().values_list("git_token_hash", "group"))


@until_audited_change
def _exporting_group(token_hash: str) -> int | None:
    return HostGroup.objects.filter(export_token_hash=token_hash).values_list("pk", flat=True).first()


@until_audited_change
def _marketplaces_by_group() -> dict[int, set[int]]:
    offered = defaultdict(set)
    for group, marketplace in HostGroup.marketplaces.through.objects.values_list("hostgroup", "marketplace"):
        offered[group].add(marketplace)
    return offered
