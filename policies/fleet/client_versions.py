"""The versions of Claude Code on the fleet, each with the evidence that the policy holds on it."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import Count, Max, QuerySet

from agent.settings.versions import parse_version
from governance.audit.log import Actor, record
from governance.events import Event
from governance.write_lock import exclusive
from policies.bundles.compile import guard_part
from policies.models import ClientVerification, Host


@dataclass
class ClientVersion:
    version: str = ""  # empty for hosts where no client was found
    hosts: int = 0
    hosts_guard_ran: int = 0  # whose last session was in this version with the guard, and that have no gap
    hosts_unprotected: int = 0
    verification: ClientVerification | None = None  # the newest

    @cached_property
    def verified(self) -> str:
        """`passed`, `failed` or `not run`; `outdated` if it passed with another guard than this server's."""
        if not self.verification:
            return "not run"
        if not self.verification.passed:
            return "failed"
        return "passed" if self.verification.guard == guard_part().hash else "outdated"

    @property
    def failed_checks(self) -> list[str]:
        return [check["name"] for check in self.verification.checks if not check["passed"]] if self.verification else []


def client_versions(hosts: QuerySet[Host]) -> list[ClientVersion]:
    """Every version that these hosts have or that was verified, the newest first. A host with two counts for both."""
    rows: dict[str, ClientVersion] = defaultdict(ClientVersion)
    alike = hosts.order_by().values_list("client_version", "session_client_version", "unprotected")
    for installed, used, unprotected, count in alike.annotate(count=Count("pk")):
        for version in {installed, used} - {""} or {""}:
            rows[version].hosts += count
            rows[version].hosts_unprotected += count * unprotected
        if used and not unprotected:
            rows[used].hosts_guard_ran += count
    newest = ClientVerification.objects.order_by().values("client_version").annotate(newest=Max("pk")).values("newest")
    for verification in ClientVerification.objects.filter(pk__in=newest):
        rows[verification.client_version].verification = verification
    for version, row in rows.items():
        row.version = version
    return sorted(rows.values(), key=lambda row: (parse_version(row.version) or (), row.version), reverse=True)


@exclusive()
def record_verification(
    actor: Actor, client_version: str, guard: str, checks: list[dict[str, Any]]
) -> ClientVerification:
    passed = all(check["passed"] for check in checks)
    verification = ClientVerification.objects.create(
        client_version=client_version, guard=guard, checks=checks, passed=passed, actor=str(actor)[:200]
    )
    record(actor, Event.CLIENT_VERIFY, verification, after={"passed": passed, "guard": guard})
    return verification
