"""Version 0.1.0 kept only when a host left. This adds how, from the audit log, and during which incidents."""

from django.db import migrations
from django.db.models import Max


def fill(apps, schema_editor):
    Host, Incident = apps.get_model("policies", "Host"), apps.get_model("policies", "Incident")
    revocations = apps.get_model("marketplace", "Revocation").objects
    audit = apps.get_model("governance", "AuditEvent").objects
    uninstalled = set(audit.filter(action="host.uninstall").values_list("target_id", flat=True))
    for pk, left_at in Host.objects.exclude(cut_off_at=None).values_list("pk", "cut_off_at"):
        Host.objects.filter(pk=pk).update(
            # Its token stays ended for good, as it was promised to be.
            access_revoked=True,
            uninstalled_at=left_at if str(pk) in uninstalled else None,
            last_incident=revocations.filter(created_at__lte=left_at).aggregate(id=Max("id"))["id"] or 0,
        )
    # Under 0.1.0, a monitoring host confirmed a revocation and kept running the code. It confirms the next bundle anew.
    for group in apps.get_model("policies", "HostGroup").objects.all():
        if any(live and live.document.get("mode") == "monitor" for live in (group.revision, group.candidate)):
            apps.get_model("policies", "PublishedRevocation").objects.filter(group=group).delete()
    # Webhooks are not told of incidents from before the upgrade.
    ids = revocations.values_list("pk", flat=True)
    Incident.objects.bulk_create(Incident(revocation_id=pk, announced=True) for pk in ids)


class Migration(migrations.Migration):
    dependencies = [("policies", "0008_incident_evidence"), ("governance", "0001_initial")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
