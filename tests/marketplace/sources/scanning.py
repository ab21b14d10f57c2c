"""Short ways to add, scan and read reports in tests."""

import zipfile
from io import BytesIO

from governance.audit.log import CLI
from marketplace.models import Plugin
from marketplace.sources import registry, runs
from tests.marketplace.repos import as_tree


def scan(*sources):
    run = runs.scan_now(CLI, sources or None)
    for source in sources:
        source.refresh_from_db()
    return run


def add(address, **options):
    source = registry.add_source(CLI, address, **options)
    scan(source)
    return source


def outcomes(run):
    return sorted(run.events.values_list("kind", "plugin"))


def latest(name):
    return Plugin.objects.get(name=name).latest


def plugin_names():
    return list(Plugin.objects.values_list("name", flat=True))


def zipped(files):
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, file in as_tree(files).items():
            member = zipfile.ZipInfo(path)
            member.external_attr = (0o120777 if file.is_link else 0o100755 if file.executable else 0o100644) << 16
            archive.writestr(member, file.data, zipfile.ZIP_DEFLATED)
    buffer.seek(0)
    buffer.name = "upload.zip"
    return buffer
