"""Behind the shipped nginx configuration, with a private certificate authority."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trustme
import urllib3

from policies.verification.service import free_port
from policies.verification.waiting import HarnessError, wait_for
from tests.marketplace.repos import mod_files
from tests.production.test_gateway import held_poll
from tests.service import Service

pytestmark = pytest.mark.servers
SHIPPED = Path(__file__).parents[2] / "deploy/nginx.conf"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    if not (nginx := shutil.which("nginx") or shutil.which("/usr/sbin/nginx")):
        pytest.skip("nginx is not installed")
    folder, port, authority = tmp_path_factory.mktemp("proxy"), free_port(), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued = authority.issue_cert("localhost")
    issued.cert_chain_pems[0].write_to_path(folder / "certificate.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")

    with Service(folder, MODGATE_URL=f"https://localhost:{port}") as service:
        service.node = service.listen("serve")
        site = SHIPPED.read_text().replace(":8000", f":{service.node.port}").replace("/etc/ssl/modgate", str(folder))
        site = site.replace("listen 443", f"listen 127.0.0.1:{port}")
        scratch = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "scgi", "uwsgi"))
        config = f"daemon off; master_process off; pid pid; events {{}} http {{ {scratch}\n{site} }}"
        (folder / "nginx.conf").write_text(config)
        service.processes.append(subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "nginx.log"]))
        service.http = urllib3.PoolManager(ca_certs=str(folder / "ca.pem"), retries=False)
        service.url = service.environment["MODGATE_URL"]
        wait_for(service.is_ready, 20, "nginx")
        yield service


def test_the_deployment_checks_are_clean(service):
    assert "no issues" in service.cli("check", "--deploy", "--fail-level", "WARNING")


def test_plain_http_is_sent_to_https_but_for_probes(service):
    for path in ("/api/v1/releases/", "/git/approved.git/info/refs", "/accounts/login/"):
        assert service.request(path, url=service.node.url).headers["Location"] == service.url + path
    assert service.http.request("GET", f"{service.node.url}/readyz", headers={"Host": "node-1"}).status == 200
    page = service.request("/accounts/login/")
    assert "Secure" in page.headers["Set-Cookie"] and page.headers["Strict-Transport-Security"]


def test_the_agent_and_git_work_through_the_proxy_once_the_authority_is_trusted(service):
    release = service.release("notes", mod_files("notes"))
    with pytest.raises(HarnessError, match="certificate"):
        service.enroll_agent()
    service.enroll_agent("--ca-file", str(service.folder / "ca.pem"))
    assert service.offered_to_agent() == {"notes"} and service.find("hosts/")[0]["status"] == "current"

    address = f"{service.url}/git/approved/notes/{release['digest']}.git"
    service.run("git", "clone", address, "notes", GIT_CONFIG_SYSTEM=str(service.folder / "host/etc/gitconfig"))
    assert (service.folder / "notes/hooks/register.ts").read_text() == mod_files("notes")["hooks/register.ts"]

    with ThreadPoolExecutor() as pool:
        held = held_poll(service, pool)
        service.revoke(release)
        assert release["digest"] in held.result(20).data.decode()
