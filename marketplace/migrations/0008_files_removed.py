from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ("marketplace", "0007_unfinished_reads"),
    ]

    operations = [
        migrations.AddField(
            model_name='release',
            name='files_removed',
            field=models.BooleanField(default=False),
        ),
    ]
