"""Bundles of format 1 are compiled anew as format 2 once every migration has run. Their serials are kept."""

from django.db import migrations
from django.db.models import Max
from django.db.models.functions import Greatest


def drop(apps, schema_editor):
    bundles = apps.get_model("policies", "Bundle").objects
    highest = bundles.aggregate(highest=Max("serial"))["highest"] or 0
    apps.get_model("policies", "HostGroup").objects.update(
        bundle=None, candidate_bundle=None, stale=True, highest_serial_seen=Greatest("highest_serial_seen", highest)
    )
    bundles.only("pk").delete()


class Migration(migrations.Migration):
    dependencies = [("policies", "0003_host_protection")]
    operations = [migrations.RunPython(drop)]
