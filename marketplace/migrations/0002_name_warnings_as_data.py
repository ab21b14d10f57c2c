import re

from django.db import migrations, models

SENTENCES = {
    "look-alike": r"The name (?P<name>\S+) looks like (?P<other>\S+), which comes from (?P<source>.*)\.",
    "official": r"The name (?P<name>\S+) looks official\. Check who publishes it\.",
    "new-owner": r"The name (?P<name>\S+) used to belong to another source, (?P<source>.*)\.",
    "not-ascii": r"^(?P<name>.*)\. Letters outside ASCII can pass for others\.",
}


def parse(text):
    for kind, pattern in SENTENCES.items():
        if match := re.search(pattern + "$", text.strip(), re.DOTALL):
            return {"kind": kind, **match.groupdict()}


def convert(apps, schema_editor):
    for plugin in apps.get_model("marketplace", "Plugin").objects.exclude(name_warning=""):
        own, _, alias = plugin.name_warning.partition("Its manifest calls it ")
        plugin.name_warnings = {key: parse(text) for key, text in (("name", own), ("alias", alias)) if text}
        plugin.save(update_fields=["name_warnings"])


class Migration(migrations.Migration):
    dependencies = [("marketplace", "0001_initial")]

    operations = [
        migrations.AddField("plugin", "name_warnings", models.JSONField(blank=True, default=dict)),
        migrations.RunPython(convert),
    ]
