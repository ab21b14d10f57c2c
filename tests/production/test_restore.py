"""A real restore, onto SQLite and PostgreSQL, of a backup that lacks later decisions."""

import json

import pytest

from tests.marketplace.repos import mod_files
from tests.production.wholeness import assert_whole
from tests.service import Service

pytestmark = pytest.mark.servers


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_replacing_a_database_loosens_nothing_until_it_is_accepted(tmp_path, postgres, database):
    settings = {"DATABASE_URL": postgres.create("replaced")} if database == "postgres" else {}
    with Service(tmp_path, **settings) as service:
        port = service.listen("web").port
        service.enroll_agent()
        noisy, leaky = (service.release(name, mod_files(name)) for name in ("noisy", "leaky"))
        service.cli("backup", "before.zip")
        service.api(f"releases/{noisy['id']}/withdraw/", {"reason": "It is noisy."})
        service.publish(service.find("groups/")[0], settings={"permissions": {"deny": ["Read(.env)"]}})
        service.agent("sync")
        service.stop()
        report = service.cli("restore", "before.zip", "--replace")
        assert "noisy@approved" in report and "Read(.env)" in report and "Could not be read" not in report

        service.listen("serve", port=port)
        service.revoke(leaky)
        service.agent("sync")
        assert service.offered_to_agent() == set()
        assert [host["status"] for host in service.find("hosts/")] == ["behind"]
        assert json.loads(service.agent("status", "--json", check=False).stdout)["status"] == "behind"

        waiting = service.find("restore-differences/?waiting=true")
        assert service.api("restore-differences/accept/", {"ids": [row["id"] for row in waiting]})["accepted"] == 2
        assert_whole(service)
