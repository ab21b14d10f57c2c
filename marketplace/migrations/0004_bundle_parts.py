from django.db import migrations, models

from marketplace.releases.served_tree import upstream_copy


def fill(apps, schema_editor):
    rows = apps.get_model("marketplace", "RevokedRelease").objects
    for pk, files in rows.values_list("pk", "release__files").iterator(20):
        digest, skipped = upstream_copy(files)
        rows.filter(pk=pk).update(upstream_digest=digest, upstream_skipped=skipped)


class Migration(migrations.Migration):

    dependencies = [
        ('marketplace', '0003_plain_names'),
    ]

    operations = [
        migrations.AddField(
            model_name='revokedrelease',
            name='upstream_digest',
            field=models.CharField(default='', max_length=64),
        ),
        migrations.AddField(
            model_name='revokedrelease',
            name='upstream_skipped',
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name='servedcopy',
            name='retired',
            field=models.BooleanField(default=False, help_text='Hosts have moved on, so the guard no longer admits it.'),
        ),
        migrations.AddField(
            model_name='servedcopy',
            name='superseded_at',
            field=models.DateTimeField(blank=True, help_text='Since when another release is listed.', null=True),
        ),
        migrations.RunPython(fill),
    ]
