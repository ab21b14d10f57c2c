"""Which hosts would lose which plugins under a policy, going by what they have reported."""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import NamedTuple

from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Value

from agent.settings.plugin_ids import split_id
from agent.settings.versions import parse_version
from policies.bundles.compile import Compiled
from policies.bundles.rollout import hosts_in_rollout
from policies.models import Host, HostGroup, InstalledPlugin, LoadRecord
from policies.policy.admission import GUARD_MARKETPLACE
from policies.policy.document import Policy

LOOKS_BACK = timedelta(days=30)
REASONS = {
    "blocked": "Blocked",
    "marketplace": "Its marketplace is turned off",
    "sideloading": "Sideloading is turned off",
    "revoked": "Revoked",
    "lockdown": "Not promoted, in lockdown",
    "changed": "Not an approved release",
    "unapproved": "Not approved",
    "demoted": "No longer promoted",
    "client": "The client is too old to start",
}
EVERY_PLUGIN = "*"
HOSTS_NAMED = 10
# Past these, reading every row is as quick as picking them, and SQLite limits a query's parameters.
MAX_PLUGINS_PICKED, MAX_HOSTS_PICKED = 100, 5000


class Copy(NamedTuple):
    """A plugin on a host. The digest is None where it is installed but the guard has not seen it yet."""

    plugin_id: str
    digest: str | None
    has_module: bool = True


class LossKind(NamedTuple):
    plugin: str
    reason: str
    # The policy in force refuses it too: the host has not started a session since, or does not enforce.
    already: bool


class Loss(NamedTuple):
    host: str
    host_id: int
    plugin: str
    reason: str
    already: bool


class PluginLoss(NamedTuple):
    plugin: str
    reason: str
    already: bool
    host_count: int
    examples: list[tuple[int, str]]  # the first hosts' ids and names

    @property
    def explanation(self) -> str:
        return REASONS[self.reason]

    @property
    def first_hosts(self) -> list[str]:
        return [name for _, name in self.examples]


@dataclass(frozen=True)
class Impact:
    hosts: int
    hosts_reporting: int
    host_ids: dict[LossKind, set[int]]

    @cached_property
    def hosts_affected(self) -> int:
        return len({pk for kind_of_loss, ids in self.host_ids.items() if not kind_of_loss.already for pk in ids})

    @cached_property
    def plugins(self) -> list[PluginLoss]:
        """New losses first, then by the number of hosts."""
        first = {kind_of_loss: heapq.nsmallest(HOSTS_NAMED, ids) for kind_of_loss, ids in self.host_ids.items()}
        names = _names({pk for ids in first.values() for pk in ids})
        plugins = [
            PluginLoss(*kind_of_loss, len(self.host_ids[kind_of_loss]), [(pk, names[pk]) for pk in ids])
            for kind_of_loss, ids in first.items()
        ]
        return sorted(plugins, key=lambda item: (item.already, -item.host_count, item.plugin))

    @cached_property
    def losses(self) -> list[Loss]:
        """A row for each host and plugin, which is far more work than the summary."""
        names = _names({pk for ids in self.host_ids.values() for pk in ids})
        return sorted(Loss(names[pk], pk, *kind_of_loss) for kind_of_loss, ids in self.host_ids.items() for pk in ids)


def _names(host_ids: set[int]) -> dict[int, str]:
    """Empty for a host that has been deleted meanwhile."""
    hosts = Host.objects.filter(pk__in=host_ids) if len(host_ids) <= MAX_HOSTS_PICKED else Host.objects.all()
    return defaultdict(str, hosts.order_by().values_list("pk", "name"))


def refusal(compiled: Compiled, copy: Copy) -> str | None:
    """Why the client or the guard would refuse this copy. It follows `judge` in the guard's verdict.ts."""
    policy, admit = compiled.selection.policy, compiled.admit
    name, marketplace = split_id(copy.plugin_id)
    if not policy.refuses or marketplace == GUARD_MARKETPLACE:
        return None
    if policy.blocks(copy.plugin_id):
        return "blocked"
    if policy.shuts_out(marketplace):
        return "sideloading" if marketplace == "inline" else "marketplace"
    listing = admit.plugins.get(copy.plugin_id)
    if listing and copy.digest in (None, *(release.digest for release in listing.releases)):
        return None
    if copy.digest in compiled.revoked_digests or name in compiled.selection.snapshot.revoked_plugins:
        return "revoked"
    if marketplace == "builtin" or (admit.exempt_moduleless and not copy.has_module):
        return None
    if policy.mode == "lockdown":
        return "lockdown"
    for exception in admit.exceptions:
        if exception.plugin in (copy.plugin_id, name) and (
            copy.digest is None or exception.digest in ("", copy.digest)
        ):
            return None
    if admit.exempt_authors and marketplace in ("inline", "skills-dir"):
        return None
    return "changed" if listing else "unapproved"


def rehearse(group: HostGroup, proposed: Compiled, in_force: Compiled, percent: int = 100) -> Impact:
    hosts = group.hosts.active().filter(hosts_in_rollout(percent)).order_by()
    demoted = {*in_force.selection.promoted} - {*proposed.selection.promoted, *proposed.selection.required}

    def kind_of_loss(copy: Copy) -> LossKind | None:
        reason = refusal(proposed, copy) or ("demoted" if copy.plugin_id in demoted else None)
        return LossKind(copy.plugin_id, reason, refusal(in_force, copy) is not None) if reason else None

    # Most plugins survive most changes, so rows are read only for those of which some copy might not.
    at_risk = {copy.plugin_id for copy in _every_copy() if kind_of_loss(copy)}
    rows = Q(host__in=hosts) & (Q(plugin_id__in=at_risk) if len(at_risk) <= MAX_PLUGINS_PICKED else Q())
    modules_matter = proposed.admit.exempt_moduleless or in_force.admit.exempt_moduleless
    host_ids = defaultdict(set, _too_old(hosts, proposed.selection.policy, in_force.selection.policy))
    for copy, ids in _running(rows, proposed.selection.snapshot.now - LOOKS_BACK, modules_matter).items():
        if result := kind_of_loss(Copy(*copy)):
            host_ids[result].update(ids)
    counts = hosts.aggregate(all=Count("pk"), reporting=Count("pk", filter=Q(confirmed_serial__gt=0)))
    return Impact(counts["all"], counts["reporting"], host_ids)


def _every_copy() -> list[Copy]:
    """Of the whole fleet, since indexes alone answer that."""
    loaded = LoadRecord.objects.order_by().values_list("plugin_id", "digest").distinct()
    installed = InstalledPlugin.objects.order_by().values_list("plugin_id", flat=True).distinct()
    return [Copy(*row) for row in loaded] + [Copy(plugin_id, None) for plugin_id in installed]


def _running(rows: Q, since: datetime, modules_matter: bool) -> dict[tuple[str, str | None, bool], list[int]]:
    """The hosts of each copy that some user has, unless the guard's last word on it was a refusal."""
    records = LoadRecord.objects.filter(rows, last_at__gte=since).order_by()
    same = LoadRecord.objects.filter(host=OuterRef("host"), user=OuterRef("user"), plugin_id=OuterRef("plugin_id"))
    ran = records.filter(~Exists(same.filter(last_at__gt=OuterRef("last_at"))), verdict__in=LoadRecord.RAN)
    unseen = InstalledPlugin.objects.filter(rows, ~Exists(same.filter(last_at__gte=since))).order_by()
    has_module = "footprint__has_module" if modules_matter else Value(True)  # reading JSON is slow

    hosts: dict[tuple[str, str | None, bool], list[int]] = defaultdict(list)
    for host, plugin_id, digest, module in ran.values_list("host", "plugin_id", "digest", has_module):
        hosts[plugin_id, digest, module is not False].append(host)
    for host, plugin_id in unseen.values_list("host", "plugin_id"):
        hosts[plugin_id, None, True].append(host)
    return hosts


def _too_old(hosts: QuerySet[Host], proposed: Policy, in_force: Policy) -> dict[LossKind, set[int]]:
    @cache
    def stops(minimum: str, version: str) -> bool:
        have, need = parse_version(version), parse_version(minimum)
        return bool(have and need and have < need)

    versions = hosts.values_list("client_version", flat=True).distinct()
    old = [version for version in versions if stops(proposed.minimum_version, version)]
    host_ids = defaultdict(set)
    for pk, version in hosts.filter(client_version__in=old).values_list("pk", "client_version"):
        host_ids[LossKind(EVERY_PLUGIN, "client", stops(in_force.minimum_version, version))].add(pk)
    return host_ids
