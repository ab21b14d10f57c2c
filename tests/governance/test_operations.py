import json
import logging
from zipfile import ZipFile

import pytest
from django.db import OperationalError
from prometheus_client.parser import text_string_to_metric_families

from governance import keys
from governance.backup.restore import restore
from governance.errors import Refused
from governance.installation import Installation
from governance.jobs.models import Job
from governance.mail import _send
from governance.monitoring.logs import JsonFormatter, TextFormatter
from governance.process import database


def test_metrics_give_scan_age_queue_depth_and_hosts_behind(api, auditor):
    Job.objects.all().delete()
    _send.enqueue(subject="s", text="t", recipients=[])
    families = text_string_to_metric_families(api(auditor).get("/metrics").text)
    samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert samples["modgate_queue_depth",] == 1
    assert samples["modgate_scan_age_seconds",] == float("inf")
    assert samples["modgate_hosts", "behind"] == 0


def test_a_node_is_ready_only_with_its_database(db, client, monkeypatch):
    assert client.get("/readyz").json()["status"] == "ok"

    def away():
        raise OperationalError

    monkeypatch.setattr(Installation.objects, "exists", away)
    assert (client.get("/readyz").status_code, client.get("/healthz").status_code) == (503, 200)


@pytest.mark.parametrize("formatter", [JsonFormatter(), TextFormatter()])
def test_logs_hold_no_secret_and_no_terminal_control(formatter):
    token, _ = keys.new_token("mgt")
    message = f"{token} https://user:hunter2@example.com/ /setup/hunter2/ /welcome/3/hunter2/ \x1b[2J"
    line = formatter.format(logging.makeLogRecord({"msg": message, "levelname": "INFO"}))
    assert token not in line and "hunter2" not in line and "\x1b" not in line and "example.com" in line
    assert isinstance(formatter, TextFormatter) or json.loads(line)["level"] == "info"


def test_a_node_with_other_keys_is_refused(db, settings, tmp_path):
    database._check_keys()
    settings.KEYS_DIR = tmp_path
    with pytest.raises(Refused, match="does not hold the keys"):
        database._check_keys()


@pytest.mark.parametrize("manifest", ["[]", "{", '{"format": 1}'])
def test_a_zip_that_is_no_backup_is_refused(transactional_db, tmp_path, manifest):
    with ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("backup.json", manifest)
    with pytest.raises(Refused, match="not a whole Modgate backup"):
        restore(tmp_path / "other.zip")
