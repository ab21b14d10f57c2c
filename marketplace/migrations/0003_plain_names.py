from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("marketplace", "0002_name_warnings_as_data")]

    operations = [
        migrations.RemoveField("plugin", "name_warning"),
        migrations.RenameField("servedcopy", "code_digest", "code_fingerprint"),
        migrations.RenameField("revokedrelease", "code_digest", "code_fingerprint"),
    ]
