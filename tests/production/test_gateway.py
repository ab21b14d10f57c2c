"""Hosts hear of changes at once, and neither slow clients nor a stuck writer keep them waiting."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from policies.verification.waiting import wait_for
from tests.marketplace.repos import mod_files
from tests.production.wholeness import Source
from tests.service import Service

pytestmark = pytest.mark.servers

STOP_WITH_THE_LOCK = """
import django, os, signal
os.environ["DJANGO_SETTINGS_MODULE"] = "governance.settings"
django.setup()
from django.core.management import call_command
from policies.groups import groups
def stop(*_):
    print("held", flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)
groups.create_group = stop
call_command("apply", "stuck.yaml")
"""
APPLY_SLOWLY = """
import django, os, time
os.environ["DJANGO_SETTINGS_MODULE"] = "governance.settings"
django.setup()
from django.core.management import call_command
from policies.groups import groups
def slowly(*arguments, create=groups.create_group, **options):
    print("held", flush=True)
    time.sleep(0.3)
    return create(*arguments, **options)
groups.create_group = slowly
call_command("apply", "long.yaml")
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("gateway")) as service:
        service.listen("serve")
        service.enroll_agent()
        yield service


def host_token(service):
    return json.loads((service.folder / "host/var/lib/modgate-agent/state.json").read_text())["token"]


def poll(service, url=None, **headers):
    headers["Authorization"] = f"Bearer {host_token(service)}"
    return service.http.request("GET", f"{url or service.url}/agent/v1/bundle", headers=headers)


def held_poll(service, pool, url=None):
    etag = poll(service, url, **{"Cache-Control": "no-cache"}).headers["ETag"]
    held = pool.submit(poll, service, url, **{"If-None-Match": etag, "Prefer": "wait=50"})
    with pytest.raises(TimeoutError):
        held.result(0.5)
    return held


@contextmanager
def stopped_with_the_lock(service):
    """A `modgate apply` that is stopped half way."""
    (service.folder / "stuck.yaml").write_text("groups: [{name: stuck}]")
    command = [sys.executable, "-c", STOP_WITH_THE_LOCK]
    with subprocess.Popen(command, env=service.environment, cwd=service.folder, stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"held\n"
            yield holder
        finally:
            holder.send_signal(signal.SIGKILL)


def test_a_held_poll_ends_with_304_when_nothing_happens(service):
    etag = poll(service, **{"Cache-Control": "no-cache"}).headers["ETag"]
    assert poll(service, **{"If-None-Match": etag, "Prefer": "wait=1"}).status == 304


def test_a_held_poll_on_one_node_is_answered_by_decisions_on_another(cluster):
    cluster.push("held", mod_files("held"))
    release = cluster.pending("held")
    with ThreadPoolExecutor() as pool:
        for decide in (lambda: cluster.approve("held"), lambda: cluster.revoke(release)):
            held = held_poll(cluster, pool, cluster.nodes[1].url)
            decide()
            assert release["digest"] in held.result(20).data.decode()


def test_the_running_agent_does_not_wait_for_its_interval(service):
    command = ["modgate-agent", "--root", service.folder / "host", "run", "--interval", "120"]
    with subprocess.Popen(command, env=service.environment) as agent:
        try:
            release = service.release("pushed", mod_files("pushed"))
            wait_for(lambda: "pushed" in service.offered_to_agent(), 30, "the approval")
            service.revoke(release)
            wait_for(lambda: service.find("hosts/")[0]["status"] == "current", 30, "the revocation")
        finally:
            agent.terminate()
        assert agent.wait(10) == 0 and "pushed" not in service.offered_to_agent()


def test_a_server_that_holds_no_poll_answers_at_once(tmp_path):
    with Service(tmp_path, MODGATE_WAITING_HOSTS="0") as service, ThreadPoolExecutor() as pool:
        service.listen("web")
        service.enroll_agent()
        headers = {"If-None-Match": poll(service).headers["ETag"], "Prefer": "wait=50"}
        assert pool.submit(poll, service, **headers).result(20).status == 304


def test_stalled_clones_and_half_sent_requests_hold_up_nobody(service):
    release = service.release(
        "large",
        mod_files("large") | {f"{number}.png": b"\x89PNG\r\n\x1a\n" + os.urandom(4 * 2**20) for number in range(3)},
    )
    repository = f"approved/large/{release['digest']}"
    fetch = f"0032want {service.commit_of(repository)}\n00000009done\n"

    def post(path, token, length, body):
        headers = f"Host: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}"
        return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}"

    requests = [
        post(f"/git/{repository}.git/git-upload-pack", service.token, len(fetch), fetch),
        post("/agent/v1/receipt", host_token(service), 1000, "{"),
        post("/api/v1/comments/", service.token, 1000, "{"),
    ]
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        for request in requests * 20:
            stalled = stack.enter_context(socket.create_connection(("127.0.0.1", service.processes[0].port)))
            stalled.sendall(request.encode())
        assert pool.submit(poll, service, **{"Cache-Control": "no-cache"}).result(20).status == 200
        pool.submit(service.revoke, release).result(20)
        assert service.commit_of(repository) is None


def test_head_chunked_and_expecting_requests_share_one_connection(service):
    client = http.client.HTTPConnection("127.0.0.1", service.processes[0].port, timeout=20)
    headers = {"Authorization": f"Bearer {service.token}", "Content-Type": "application/json"}

    def ask(*request, **more):
        client.request(*request, headers=headers | more)
        return (response := client.getresponse()).status, response.read(), response.headers

    for path in ("/accounts/login/", "/api/v1/groups/", "/healthz", "/git/approved.git/info/refs", "/agent/v1/bundle"):
        assert ask("HEAD", path)[1] == b""
    assert int(ask("HEAD", "/api/v1/groups/")[2]["Content-Length"]) == len(ask("GET", "/api/v1/groups/")[1])
    assert "csrftoken" in ask("GET", "/accounts/login/")[2]["Set-Cookie"]
    assert ask("POST", "/api/v1/groups/", iter([b'{"name":', b" " * 2**19, b'"chunked"}']))[0] == 201

    body = b'{"name": "expected"}'
    client.request("POST", "/api/v1/groups/", headers=headers | {"Expect": "100-continue", "Content-Length": len(body)})
    assert client.sock.recv(100).startswith(b"HTTP/1.1 100 ")
    client.send(body)
    assert client.getresponse().status == 201
    client.close()


def test_a_revocation_comes_between_the_steps_of_a_bulk_approval(service):
    leaky, source = service.release("leaky", mod_files("leaky")), Source(service, 100)
    reviews = [row["id"] for row in service.find("reviews/?state=pending&page_size=500")]
    bulk = threading.Thread(target=service.api, args=["reviews/decide/", {"reviews": reviews, "decision": "approve"}])
    bulk.start()
    wait_for(lambda: service.api("reviews/?state=pending")["count"] < len(reviews), 60, "a step")
    service.revoke(leaky)
    bulk.join()

    actions = [event["action"] for event in service.find("audit-events/?action=release.&page_size=500")]
    assert "release.approve" in actions[: actions.index("release.revoke")]
    service.agent("sync")
    assert set(source.plugins) <= service.offered_to_agent()


def test_postgresql_ends_a_stopped_holder_of_the_lock_and_the_revocation_goes_through(cluster):
    release = cluster.release("stuck", mod_files("stuck"))
    with stopped_with_the_lock(cluster) as holder:
        assert f"process {holder.pid}" in cluster.request("/metrics").data.decode()
        cluster.revoke(release)
    assert cluster.find("releases/?plugin=stuck")[0]["state"] == "revoked"


def test_on_sqlite_a_stopped_holder_is_named_and_hosts_are_still_served(service):
    release = service.release("stuck", mod_files("stuck"))
    path, body = f"/api/v1/releases/{release['id']}/revoke/", {"reason": "It leaks."}
    service.token = service.cli("token", "create", "--role", "admin").strip()  # its first use is a write
    with stopped_with_the_lock(service) as holder, ThreadPoolExecutor(12) as pool:
        waiters = [pool.submit(service.request, path, body) for _ in range(12)]
        assert (poll(service).status, service.request("/healthz").status) == (200, 200)
        assert {
            (each.result().status, f"process {holder.pid}" in each.result().json()["detail"]) for each in waiters
        } == {(503, True)}
        ready = service.request("/readyz").json()
        assert ready["status"] == "degraded" and "write lock" in ready["writes"]
        assert f"process {holder.pid}" in service.request("/metrics").data.decode()
    service.revoke(release)
    assert service.request("/readyz").json()["status"] == "ok"


@pytest.mark.parametrize("installation", ["service", "cluster"])
def test_a_long_apply_lets_a_revocation_through_and_still_applies_all(installation, request):
    service = request.getfixturevalue(installation)
    release = service.release("between", mod_files("between"))
    (service.folder / "long.yaml").write_text(json.dumps({"groups": [{"name": f"long-{n}"} for n in range(15)]}))
    command = [sys.executable, "-c", APPLY_SLOWLY]
    with subprocess.Popen(command, env=service.environment, cwd=service.folder, stdout=subprocess.PIPE) as apply:
        assert apply.stdout.readline() == b"held\n"
        service.revoke(release)
        assert not service.find("groups/?q=long-")
        apply.communicate()
    assert (apply.returncode, len(service.find("groups/?q=long-"))) == (0, 15)
