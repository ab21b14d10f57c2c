import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models
from django.db.models import Max


def note_serials(apps, schema_editor):
    """Which serials earlier releases issued is not known, so all up to the highest count as this database's own."""
    seen = apps.get_model("policies", "HostGroup").objects.aggregate(serial=Max("highest_serial_seen"))["serial"]
    stored = apps.get_model("policies", "Bundle").objects.aggregate(serial=Max("serial"))["serial"]
    if highest := max(seen or 0, stored or 0):
        apps.get_model("policies", "IssuedSerials").objects.create(first=1, last=highest)


class Migration(migrations.Migration):

    dependencies = [
        ("policies", "0010_load_record_names"),
    ]

    operations = [
        migrations.CreateModel(
            name='IssuedSerials',
            fields=[
                ('first', models.BigIntegerField()),
                ('last', models.BigIntegerField(primary_key=True, serialize=False)),
            ],
        ),
        migrations.AddField(
            model_name='lostrevocation',
            name='whole_plugin',
            field=models.BooleanField(default=False),
        ),
        migrations.CreateModel(
            name='Restore',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('last_serial', models.BigIntegerField(unique=True)),
                ('noticed_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('bundles', models.ManyToManyField(blank=True, related_name='restores', to='policies.bundle')),
            ],
        ),
        migrations.CreateModel(
            name='RestoreDifference',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(max_length=32)),
                ('key', models.TextField()),
                ('summary', models.TextField()),
                ('reported_by', models.CharField(max_length=300)),
                ('reported_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('verified', models.BooleanField(help_text="The evidence has this server's present signature.")),
                ('of_group', models.BooleanField(help_text='It concerns the whole group, and not only hosts that report it.')),
                ('settled_at', models.DateTimeField(blank=True, db_index=True, null=True)),
                ('accepted_by', models.CharField(blank=True, max_length=300)),
                ('group', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='restore_differences', to='policies.hostgroup')),
                ('restore', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='differences', to='policies.restore')),
            ],
            options={
                'ordering': ['id'],
            },
        ),
        migrations.RunPython(note_serials, migrations.RunPython.noop),
    ]
