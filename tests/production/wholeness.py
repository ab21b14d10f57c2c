"""What must hold after any fault, and work to give the faults something to interrupt."""

import json
from uuid import uuid4

from prometheus_client.parser import text_string_to_metric_families

from policies.verification.mods import commit, mod
from policies.verification.waiting import wait_for


def monorepo(names, label="first"):
    return {f"{name}/{path}": text for name in names for path, text in mod(name, label).items()}


class Source:
    """A repository of mods, scanned once."""

    def __init__(self, service, count):
        self.service, self.name = service, f"m{uuid4().hex[:8]}"
        self.plugins = [f"{self.name}-{uuid4().hex[:6]}" for _ in range(count)]
        service.push(self.name, monorepo(self.plugins))

    def update(self):
        commit(self.service.folder / "sources" / self.name, monorepo(self.plugins, "second"))

    def releases(self):
        return [release for release in all_releases(self.service) if release["plugin"] in self.plugins]


def all_releases(service):
    return service.find("releases/?page_size=500&ordering=id")


def scan_finishes(service, run):
    wait_for(lambda: service.api(f"scan-runs/{run['id']}/")["state"] == "finished", 90, "the scan")


def unfinished_jobs(service):
    families = text_string_to_metric_families(service.request("/metrics").data.decode())
    return sum(sample.value for family in families if family.name == "modgate_jobs" for sample in family.samples)


def assert_whole(service, urls=None):
    """No job is stuck, only what is approved is served, the nodes agree, the host follows, and the log verifies."""
    urls = urls or [service.url]
    wait_for(lambda: unfinished_jobs(service) == 0, 90, "the jobs to end")
    releases = all_releases(service)
    for release in releases:
        refs = f"/git/approved/{release['plugin']}/{release['digest']}.git/info/refs?service=git-upload-pack"
        answers = {(response.status, response.data) for response in (service.request(refs, url=url) for url in urls)}
        assert [status for status, _ in answers] == [200 if release["state"] == "approved" else 404]
    (catalog,) = {service.commit_of("approved", url) for url in urls}
    assert catalog

    service.agent("sync")
    assert service.offered_to_agent() == {release["plugin"] for release in releases if release["state"] == "approved"}
    assert [host["status"] for host in service.find("hosts/")] == ["current"]
    state = service.folder / "host/var/lib/modgate-agent/state.json"
    headers = {"Authorization": f"Bearer {json.loads(state.read_text())['token']}", "Cache-Control": "no-cache"}
    bundles = [service.http.request("GET", f"{url}/agent/v1/bundle", headers=headers) for url in urls]
    assert {(bundle.status, bundle.data) for bundle in bundles} == {(200, bundles[0].data)}
    assert service.api("audit-events/verify/")["problem"] == ""
