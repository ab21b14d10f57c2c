"""What happens to incidents by the clock."""

from django.template.defaultfilters import pluralize

from governance.events import Event
from governance.jobs.queue import job
from governance.webhooks.delivery import notify
from governance.write_lock import exclusive
from marketplace.models import Revocation
from policies.incidents.confirmation import former_hosts, tallies
from policies.models import Incident


@job("incident.follow", every=30)
def follow_incidents() -> None:
    """Stores each new incident's former hosts, and tells webhooks the first time that no host is outstanding."""
    for revocation in Revocation.objects.filter(incident__former_hosts__isnull=True):
        found = {"former_hosts": list(former_hosts(revocation))}
        Incident.objects.update_or_create(revocation=revocation, defaults=found)
    waiting = Revocation.objects.filter(incident__announced=False).in_bulk()
    for pk, tally in tallies(waiting.values()).items():
        if tally.outstanding:
            continue
        with exclusive():
            if Incident.objects.filter(revocation=pk, announced=False).update(announced=True):
                summary = (
                    f"No host is outstanding for {waiting[pk]}: {tally['confirmed']:,} "
                    f"host{pluralize(tally['confirmed'])} confirmed, and admins closed {tally['closed']:,}."
                )
                path, plugin = waiting[pk].get_absolute_url(), waiting[pk].plugin.name
                notify(Event.INCIDENT_SETTLED, summary, path, incident=pk, plugin=plugin, standings=tally)
