"""What Prometheus is told of the fleet."""

from collections.abc import Iterator

from prometheus_client.core import Metric

from governance.monitoring.metrics import counts, gauge
from policies.fleet.status import count_by_status, count_without_session
from policies.incidents.confirmation import open_incidents
from policies.models import Host, HostGroup


def gauges() -> Iterator[Metric]:
    yield counts("hosts", "Hosts by status.", "status", count_by_status(Host.objects.active()))
    untried = count_without_session(Host.objects.active())
    yield gauge("hosts_without_session", "Hosts where no session has shown yet that the policy works.", untried)
    outstanding = {str(pk): tally.outstanding for pk, tally in open_incidents().items()}
    yield gauge("incidents_open", "Incidents with a host that has neither confirmed nor been closed.", len(outstanding))
    yield counts("incident_hosts_outstanding", "Those hosts, for each open incident.", "incident", outstanding)
    stale = HostGroup.objects.filter(stale=True)
    yield gauge("groups_unpublished", "Host groups whose bundle lags behind a decision.", stale.count())
