"""The address guard, against a fake name server and servers of our own on loopback."""

import contextlib
import os
import time
from ipaddress import ip_network

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from governance.audit.log import CLI
from governance.errors import Refused
from marketplace.sources import locations, registry
from marketplace.sources.fetch import addresses, process, remotes
from marketplace.sources.fetch.base import Access, FetchError
from tests.marketplace.repos import Repo, catalog_file
from tests.marketplace.sources.scanning import add, plugin_names, scan

DISCOVERY = "/notes.git/info/refs?service=git-upload-pack"


@pytest.mark.parametrize(
    "url",
    [
        "/srv/mods",
        "../mods",
        "file:///srv/mods",
        "ext::sh -c true",
        "fd::3",
        "git://git.example.com/a",
        "ftp://git.example.com/a",
        "HTTPS://git.example.com/a",
        "--upload-pack=true",
        "-oProxyCommand=true@git.example.com:a",
        "git@-oProxyCommand=true:a",
        "git@git.example.com:--help",
        "ssh://-oProxyCommand=true/a",
        "ssh://git:secret@git.example.com/a",
        "https://git.example.com\\.other.example.com/a",
        "https://git.example.com/a\nb",
        "https://git.example.com:99999/a",
        "https://git%2eexample.com/a",
        "https://git.example.com/a?token=1",
        "https:///a",
        "https://git.example.com./a",
        "https://git.example.com:0/a",
    ],
)
def test_only_plain_https_and_ssh_addresses_are_accepted(url):
    with pytest.raises(Refused):
        registry.add_source(CLI, url)
    with pytest.raises(Refused):
        locations.of_entry({"source": "url", "url": url})


@pytest.mark.parametrize(
    "place",
    [{"ref": "--upload-pack=true"}, {"ref": "a:b"}, {"ref": "a..b"}, {"subpath": "../a"}, {"subpath": "a/.git/b"}],
)
def test_a_ref_is_never_an_option_and_a_sub_path_never_escapes(place):
    with pytest.raises(Refused):
        registry.add_source(CLI, "https://git.example.com/a", **place)


@settings(derandomize=True, max_examples=200, suppress_health_check=list(HealthCheck), database=None)
@given(st.lists(st.sampled_from([*"@:/[]#?-%.a1 \\é", "https://", "ssh://", "::1"]), max_size=10).map("".join))
def test_any_text_is_either_refused_or_has_a_plain_host(url):
    with contextlib.suppress(Refused):
        assert addresses.HOST.fullmatch(addresses.parse(locations.typed(url).url).host)
        assert not url.startswith("-")


@pytest.mark.parametrize(
    "ip",
    [
        *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "224.0.0.1"),
        *("::1", "::", "fe80::1", "fd00::1", "fec0::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "::a00:1"),
    ],
)
def test_a_name_from_scanned_content_may_lead_only_to_public_addresses(dns, ip):
    dns["git.example.com"] = ["93.184.215.14", ip]
    with pytest.raises(FetchError, match="loopback, link-local or private"):
        addresses.resolve(addresses.parse("https://git.example.com/a"), Access())


@pytest.mark.parametrize(
    ("ip", "access"),
    [
        ("93.184.215.14", Access()),
        ("10.1.2.3", Access(trusted=True)),
        ("10.1.2.3", Access(allowed_networks=(ip_network("10.1.0.0/16"),))),
    ],
)
def test_an_admin_can_name_or_allow_a_private_address_but_only_over_tls(dns, ip, access):
    dns["git.example.com"] = [ip]
    assert addresses.resolve(addresses.parse("https://git.example.com/a"), access) == [ip]
    with pytest.raises(FetchError, match="Plain HTTP"):
        addresses.resolve(addresses.parse("http://git.example.com/a"), access)


@pytest.mark.parametrize(
    "form", ["http://127.0.0.1:%d/notes.git", "http://2130706433:%d/notes.git", "ssh://127.0.0.1:%d/a"]
)
def test_an_entry_cannot_reach_loopback(repo, forge, tmp_path, form):
    entry = {"name": "notes", "source": {"source": "url", "url": form % forge.server_port}}
    parent = add(Repo(tmp_path / "market", catalog_file(entry)).path)
    assert "allowed networks" in parent.children.get().error
    assert forge.requests == []


def test_nobody_is_advised_to_allow_a_link_local_address(dns):
    dns["git.example.com"] = ["169.254.1.1"]
    with pytest.raises(FetchError, match="No repository is expected there"):
        addresses.resolve(addresses.parse("https://git.example.com/a"), Access(trusted=True))


def test_a_redirect_to_another_server_is_guarded_like_scanned_content(repo, forge, start_forge):
    other = start_forge()
    forge.redirects["/old.git"] = f"{other.url}/notes.git"
    assert "allowed networks" in add(f"{forge.url}/old.git").error
    assert other.requests == []


def test_credentials_follow_a_redirect_only_within_their_server(repo, forge, start_forge, allow_loopback):
    other = start_forge()
    forge.login = "me:token"
    forge.redirects = {"/old.git": "/moved.git", "/moved.git": f"{other.url}/notes.git"}
    assert add(f"{forge.url}/old.git", username="me", secret="token").status == "ok"
    assert {authorization for *_, authorization in other.requests} == {None}


def test_git_itself_follows_no_redirect(repo, forge, start_forge):
    other = start_forge()

    def answer_once(handler):
        forge.redirects["/notes.git"] = f"{other.url}/notes.git"
        handler.serve_git(b"")

    forge.pages[DISCOVERY] = answer_once
    assert "302" in add(f"{forge.url}/notes.git").error
    assert other.requests == []


def test_a_redirect_loop_ends(forge):
    forge.redirects["/a.git"] = "/a.git"
    assert "redirected more than" in add(f"{forge.url}/a.git").error


def test_git_connects_to_the_address_that_was_checked(repo, start_forge, dns):
    # Left to itself, curl takes any .localhost name to 127.0.0.1, where nothing listens on this port.
    forge = start_forge(host="127.0.0.2")
    answers = iter([["127.0.0.2"], ["127.0.0.1"]])
    dns["mods.localhost"] = lambda: next(answers)
    add(f"http://mods.localhost:{forge.server_port}/notes.git")
    assert plugin_names() == ["notes"]


def drip(handler):
    for byte in b"HTTP/1.1 200 OK\r\nX-Slow: " + b"x" * 200:
        handler.wfile.write(bytes([byte]))
        time.sleep(0.02)


@pytest.mark.parametrize("path", [DISCOVERY, "/notes.git/git-upload-pack"])
def test_a_server_that_drips_bytes_is_cut_off(repo, forge, monkeypatch, path):
    monkeypatch.setattr(remotes, "LOOKUP_SECONDS", 1)
    monkeypatch.setattr(process, "FETCH_SECONDS", 0.3)
    forge.pages[path] = drip
    error = add(f"{forge.url}/notes.git").error
    assert ("No whole answer came" if path == DISCOVERY else "did not finish answering within") in error


def test_a_repository_past_the_size_limit_is_refused(repo, monkeypatch):
    monkeypatch.setattr(process, "MAX_DOWNLOAD", 10_000)
    repo.commit({"data": os.urandom(20_000)})
    assert "larger than" in add(repo.path).error


def test_a_web_page_is_not_taken_for_a_repository(forge):
    forge.pages[DISCOVERY] = b"<html>Sign in</html>"
    source = add(f"{forge.url}/notes.git")
    assert "not as a git repository" in source.error
    forge.pages[DISCOVERY] = lambda handler: handler.answer(200, b"zzzz", **{"Content-Type": remotes.ADVERTISEMENT})
    scan(source)
    assert "in its answer" in source.error


def test_an_unknown_host_is_named():
    assert add("https://git.example.com/a.git").error == "The host name git.example.com could not be resolved."
