"""From an https address, typed into the console's form, to a mod that the real client installs and runs."""

import re
from contextlib import closing

import pytest
import requests
import trustme

from policies.verification.mods import commit, mod
from policies.verification.service import IsolatedService, free_port
from policies.verification.session import prompt
from policies.verification.waiting import wait_for
from tests.client.server import install
from tests.marketplace.forge import Forge

pytestmark = pytest.mark.client

PASSWORD = "a long enough phrase"


def test_an_https_source_added_in_the_console_is_installed_by_the_client(client_network, client_host, user, tmp_path):
    authority, browser = trustme.CA(), requests.Session()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "forge.pem")
    commit(tmp_path / "team-notes", mod("team-notes"))
    browser.trust_env = False

    def send_form(address, **typed):
        hidden = re.findall(
            r'name="(csrfmiddlewaretoken)" value="(\w+)"', client_network.call(browser.get, address).text
        )
        answer = client_network.call(browser.post, address, dict(hidden) | typed)
        assert answer.ok and answer.history, answer.text
        return answer

    forge = client_network.call(Forge, tmp_path, certificate=tmp_path / "forge.pem")
    with closing(forge), IsolatedService(client_network, tmp_path / "server") as server:
        forge.login = "x-access-token:read-only"
        server.listen("serve", port=client_network.call(free_port), SSL_CERT_FILE=str(tmp_path / "ca.pem"))
        link = server.cli("user", "invite", "admin", "--role", "admin").strip()
        send_form(link, password=PASSWORD, again=PASSWORD)

        send_form(f"{server.url}/sources/add/", url=f"{forge.url}/team-notes.git", secret="read-only", enabled="on")
        (release,) = wait_for(lambda: server.find("releases/?plugin=team-notes"), 120, "the scan")
        assert "is approved" in send_form(f"{server.url}/releases/{release['id']}/", action="approve").text

        server.enroll(client_host)
        install(user, "team-notes")
        assert prompt(user).ran == ["team-notes"]
