"""`modgate serve` with no configuration."""

import re
import stat

from policies.verification.waiting import wait_for


def test_it_starts_on_nothing_keeps_to_its_folder_and_stops_cleanly(service):
    server = service.listen("serve")
    link = wait_for(lambda: re.search(rf"{server.url}(/setup/\S+)", service.log()), 30, "the first admin's link")
    assert b"Create the first admin" in service.request(link[1]).data
    assert [row["name"] for path in ("marketplaces/", "groups/") for row in service.find(path)] == [
        "approved",
        "default",
    ]
    assert b"Traceback" not in service.request("/no-such-page").data

    run = service.api("scan-runs/", {})
    wait_for(lambda: service.api(f"scan-runs/{run['id']}/")["state"] == "finished", 60, "the embedded worker")
    assert "--port" in service.run("modgate", "serve", "--port", str(server.port), check=False).stderr

    server.terminate()
    assert server.wait(30) == 0 and not service.is_ready()
    assert {path.name for path in service.folder.iterdir()} == {"data", "log"}
    assert stat.S_IMODE((service.folder / "data").stat().st_mode) == 0o700


def test_plain_http_is_refused_beyond_loopback(service):
    assert "TLS" in service.run("modgate", "serve", "--host", "0.0.0.0", "--port", "0", check=False).stderr
    assert "https://" in service.run("modgate", "check", check=False, MODGATE_URL="http://mods.example.com").stderr
