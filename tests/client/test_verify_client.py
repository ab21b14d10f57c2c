import json

import pytest

from policies.verification.clients import downloaded
from tests.client.pinned import CLIENT_VERSION
from tests.service import Service

pytestmark = [pytest.mark.client, pytest.mark.usefixtures("client_network")]


def verify(service, client):
    return service.run("modgate", "verify-client", str(client), "--json", check=False)


def script(folder, text):
    (folder / "claude").write_text(f"#!/bin/sh\n{text}\n")
    (folder / "claude").chmod(0o755)
    return folder / "claude"


def test_the_pinned_client_passes_and_the_result_reaches_the_console(tmp_path):
    with Service(tmp_path) as service:
        service.listen("serve")
        result = verify(service, downloaded(CLIENT_VERSION))
        assert result.returncode == 0, result.stderr
        assert [(row["version"], row["verified"]) for row in service.find("client-versions/")] == [
            (CLIENT_VERSION, "passed")
        ]
        assert service.api("client-verifications/", json.loads(result.stdout))["passed"]


def test_a_client_that_runs_nothing_passes_no_check(tmp_path):
    with Service(tmp_path / "service") as service:
        result = verify(service, script(tmp_path, "echo 2.1.999"))
    assert result.returncode == 1
    assert [check["passed"] for check in json.loads(result.stdout)["checks"][1:]] == [False] * 10


def test_what_is_no_client_is_told_apart_from_a_failure(tmp_path):
    with Service(tmp_path / "service") as service:
        for client in (tmp_path / "missing", script(tmp_path, "exit 1")):
            result = verify(service, client)
            assert (result.returncode, str(client) in result.stderr) == (2, True)
