import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("policies", "0001_initial")]

    operations = [
        migrations.RemoveConstraint("recall", "one_recall_per_group"),
        migrations.RenameModel("Recall", "PublishedRevocation"),
        migrations.AlterField(
            "publishedrevocation",
            "group",
            models.ForeignKey("policies.hostgroup", django.db.models.deletion.CASCADE, related_name="publications"),
        ),
        migrations.AlterField(
            "publishedrevocation",
            "revocation",
            models.ForeignKey("marketplace.revocation", django.db.models.deletion.CASCADE, related_name="publications"),
        ),
        migrations.AddConstraint(
            "publishedrevocation",
            models.UniqueConstraint(fields=("revocation", "group"), name="published_once_per_group"),
        ),
    ]
