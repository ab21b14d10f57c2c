import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ("policies", "0011_restores"),
    ]

    operations = [
        migrations.CreateModel(
            name='Guard',
            fields=[
                ('hash', models.CharField(max_length=64, primary_key=True, serialize=False)),
                ('version', models.CharField(max_length=64)),
                ('interface', models.CharField(max_length=64)),
            ],
        ),
        migrations.AddField(
            model_name='policyrevision',
            name='guard',
            field=models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='policies.guard'),
        ),
    ]
