import pytest
from django.test import Client

from agent.host import enrollment
from agent.host.layout import Layout
from agent.host.server import Reply, Server
from governance.audit.log import CLI
from policies.fleet.enrollment import issue_token


@pytest.fixture
def enrol(tmp_path, monkeypatch, settings):
    """Makes hosts with the real agent, whose requests stay in this thread, and so in the test's transaction."""

    def request(server, endpoint, data, headers, wait=0):
        headers |= {"Authorization": f"Bearer {server._token}"}
        response = Client().generic("POST" if data else "GET", f"/agent/v1/{endpoint}", data or b"", headers=headers)
        assert response.status_code in (200, 304), response.content
        return Reply(response.status_code, response.content, response.get("ETag", ""))

    monkeypatch.setattr(Server, "_request", request)

    def host(name):
        layout = Layout("linux", tmp_path / name)
        enrollment.enroll(layout, "http://localhost", issue_token(CLI)[1], name=name)
        return layout

    return host


@pytest.fixture
def laptop(enrol):
    return enrol("laptop")
