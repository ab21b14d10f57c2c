"""Where revoked code ran, and what it could get at."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import Case, Count, Max, Min, OuterRef, Q, QuerySet, Subquery, When

from marketplace.models import Release, ReleaseCapability, Revocation, ServedCopy
from policies.incidents.confirmation import with_standing
from policies.models import Host, LoadRecord
from scanner.packaging.served_digest import served_digest
from scanner.report import Kind, Reach, Status

MAX_REPORTED_COPIES = 200


class Access(NamedTuple):
    env: list[str]
    files: list[str]
    hosts: list[str]
    programs: list[str]
    flows: list[str]  # what it could send where, such as the user's prompts
    # Why the lists above may fall short, a sentence each. With any of these, every secret on the host is suspect.
    unbounded: list[str]


class Exposure:
    def __init__(self, revocation: Revocation) -> None:
        self.revocation = revocation

    @cached_property
    def releases(self) -> list[Release]:
        return list(self.revocation.releases.select_related("plugin").defer("report"))

    @cached_property
    def _served(self) -> list[ServedCopy]:
        return list(ServedCopy.objects.filter(review__release__in=self.releases).only("digest", "version"))

    @cached_property
    def _digests(self) -> set[str]:
        return {copy.digest for copy in self._served} | set(map(_upstream_digest, self.releases))

    @cached_property
    def _records(self) -> QuerySet[LoadRecord]:
        """Each time that it ran: as served, as its author ships it, or as an edited copy of the served one."""
        name = self.revocation.plugin.name
        named = Q(plugin_id__iexact=name) | Q(plugin_id__istartswith=f"{name}@")
        if self.revocation.release_id:
            named &= Q(version__in=[copy.version for copy in self._served])
        elif self.revocation.lifted_at:
            named &= Q(first_at__lt=self.revocation.lifted_at)
        return LoadRecord.objects.filter(Q(digest__in=self._digests) | named, verdict__in=LoadRecord.RAN).order_by()

    @cached_property
    def loads(self) -> QuerySet[LoadRecord]:
        """The same records by their plugin ids, so that each query reads one short stretch of an index."""
        return self._records.filter(plugin_id__in=list(self._records.values_list("plugin_id", flat=True).distinct()))

    def hosts(self) -> QuerySet[Host]:
        """With `standing`. A host that was cut off can never confirm, so it counts only if it ran the code."""
        concerned = Host.objects.filter(Q(cut_off_at=None) | Q(pk__in=self.loads.values("host")))
        return with_standing(concerned, self.revocation)

    def hosts_with_loads(self) -> QuerySet[Host]:
        """Also with `first_loaded_at` and `last_loaded_at`. `loaded` can be filtered by."""
        # Not `loads`: SQLite would read that whole stretch for every host, instead of the host's few records.
        own = self._records.filter(host=OuterRef("pk")).values("host")
        return (
            self.hosts()
            .select_related("group")
            .alias(loaded=Q(pk__in=self.loads.values("host")))
            .annotate(
                first_loaded_at=Case(When(loaded=True, then=Subquery(own.annotate(at=Min("first_at")).values("at")))),
                last_loaded_at=Case(When(loaded=True, then=Subquery(own.annotate(at=Max("last_at")).values("at")))),
            )
        )

    def spread(self) -> dict[str, Any]:
        since = Q(last_at__gt=self.revocation.created_at)
        return self.loads.aggregate(
            hosts=Count("host", distinct=True),
            hosts_since_revocation=Count("host", distinct=True, filter=since),
            first_at=Min("first_at"),
            last_at=Max("last_at"),
        )

    def access(self) -> Access:
        """From the scans, and from what hosts reported of copies that were never scanned."""
        kinds = (Kind.ENV_READ, Kind.READ, Kind.HOST, Kind.PROGRAM, Kind.FLOW)
        uses = ReleaseCapability.objects.filter(release__in=self.releases, kind__in=[*kinds, Kind.TOOL])
        targets: dict[str, set[str]] = defaultdict(set)
        open_ended = set()
        for kind, target, is_open in uses.values_list("kind", "target", "open_ended").distinct():
            targets[kind].add(target)
            if is_open:
                open_ended.add(kind)
        unscanned = self.loads.exclude(digest__in=self._digests)
        footprints = list(unscanned.values_list("footprint", flat=True).distinct()[:MAX_REPORTED_COPIES])
        for footprint in footprints:
            targets[Kind.ENV_READ].update(footprint.get("env", {}).get("reads", ()))
            targets[Kind.HOST].update(footprint.get("hosts", ()))
        env, files, hosts, programs, flows = (sorted(targets[kind]) for kind in kinds)
        unbounded = self._unbounded(open_ended, bool(targets[Kind.TOOL]), bool(footprints))
        return Access(env, files, hosts, programs, flows, list(unbounded))

    def _unbounded(self, open_ended: set[str], calls_tools: bool, has_unscanned_copies: bool) -> Iterator[str]:
        if Kind.ENV_READ in open_ended:
            yield "It works out a variable's name at run time, so it could read any."
        if Kind.READ in open_ended:
            yield "It works out a file's path at run time, so it could read files that hold secrets."
        if calls_tools:
            yield "It could call the client's tools, and read whatever those can."
        if any(release.reach >= Reach.PROGRAMS.rank for release in self.releases):
            yield "It could run programs, and a program sees the user's whole environment and files."
        if any(release.status != Status.OK for release in self.releases):
            yield "The scanner could not read all of it."
        if has_unscanned_copies:
            yield "Hosts also ran copies that were never scanned. Only their own reports say what those could do."


def _upstream_digest(release: Release) -> str:
    return served_digest({path: entry["sha256"] for path, entry in release.files.items()})
