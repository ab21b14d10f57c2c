"""Rollbacks followed each revision's `replaces`, which could form a loop. They now follow a list on the group."""

from django.db import migrations, models


def fill(apps, schema_editor):
    for group in apps.get_model("policies", "HostGroup").objects.exclude(revision=None):
        numbers, revision = [], group.revision
        while revision and revision.number not in numbers:
            numbers.append(revision.number)
            revision = revision.replaces
        group.rollback_path = numbers[:0:-1]
        group.save(update_fields=["rollback_path"])


class Migration(migrations.Migration):
    dependencies = [("policies", "0005_bundle_parts")]

    operations = [
        migrations.AddField("hostgroup", "rollback_path", models.JSONField(blank=True, default=list)),
        migrations.RunPython(fill, migrations.RunPython.noop),
    ]
