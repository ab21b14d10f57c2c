from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('policies', '0004_drop_whole_bundles'),
    ]

    operations = [
        migrations.CreateModel(
            name='Part',
            fields=[
                ('hash', models.CharField(max_length=64, primary_key=True, serialize=False)),
                ('children', models.JSONField(default=dict)),
                ('text', models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name='PartTree',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=100, unique=True)),
                ('root', models.CharField(max_length=64)),
                ('tightenings', models.BigIntegerField(default=0)),
                ('built_with', models.CharField(blank=True, max_length=64)),
                ('error', models.TextField(blank=True)),
            ],
        ),
        migrations.RemoveField(
            model_name='bundle',
            name='admit_list',
        ),
        migrations.RemoveField(
            model_name='bundle',
            name='fingerprint',
        ),
        migrations.AddField(
            model_name='bundle',
            name='last_revocation',
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='bundle',
            name='tightenings',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='hostgroup',
            name='named_plugins',
            field=models.JSONField(blank=True, default=list),
        ),
    ]
