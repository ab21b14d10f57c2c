"""Writes released/VERSION: an installation's data as this code stores it. Its keys protect nothing."""

import json
import sys
import tempfile
from pathlib import Path
from zipfile import ZipFile

from policies.verification.mods import commit, mod
from tests.marketplace.forge import Forge
from tests.service import Service

LISTS = "comments enrollment-tokens groups hosts incidents policy-revisions requests rules sources webhooks"


def record(target):
    with tempfile.TemporaryDirectory(prefix="modgate-") as folder, Service(Path(folder)) as service:
        service.listen("web")
        service.enroll_agent("--name", "laptop")
        forge = Forge(service.folder / "sources")  # over HTTP, so that no local path is stored
        for name in ("notes", "leaky"):
            commit(forge.root / name, mod(name))
            service.cli("source", "add", f"{forge.url}/{name}.git")
        notes = service.approve("notes")
        service.push("notes", mod("notes", "second"))
        service.revoke(service.approve("leaky"))
        service.api("comments/", {"release": notes["id"], "text": "Read it."})
        service.api("requests/", {"subject": "wanted"})
        service.api("rules/", {"marketplace": "approved", "effect": "flag", "kind": "program", "target": "curl"})
        service.publish(service.find("groups/")[0], required=["notes@approved"])
        service.api("webhooks/", {"name": "siem", "url": "https://siem.example.com/", "is_active": False})
        service.agent("sync")
        states = {f"{row['plugin']}/{row['digest']}": row["state"] for row in service.find("releases/")}
        expected = {
            "states": states,
            "commits": {name: service.commit_of(f"approved/{name}") for name in states},
            "counts": {f"{name}/": service.api(f"{name}/")["count"] for name in LISTS.split()},
            "audit_head": service.api("audit-events/verify/")["head"],
        }
        service.cli("backup", "backup.zip")
        target.mkdir(parents=True)
        with ZipFile(service.folder / "backup.zip") as backup:
            backup.extractall(target)
    (target / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    record(Path(__file__).with_name("released") / sys.argv[1])
