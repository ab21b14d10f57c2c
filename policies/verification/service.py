"""A throwaway installation of Modgate on loopback, driven as its users do: by the commands and the REST API."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar
from uuid import uuid4

import urllib3

from policies.verification.host import Host, Network
from policies.verification.mods import Files, commit
from policies.verification.waiting import HarnessError, wait_for

UNREACHABLE = urllib3.exceptions.HTTPError
PRIVATE_PORT = 8000  # free, since a throwaway network has nothing else on it

Json = Any
Result = TypeVar("Result")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Process(subprocess.Popen[bytes]):
    """One of the service's processes, with its address if it listens."""

    port = 0
    url = ""


class Service:
    def __init__(self, folder: Path, programs: Path = Path(sys.executable).parent, **environment: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.url, self.token = folder, "", ""
        self.processes: list[Process] = []
        self.http = urllib3.PoolManager(retries=False, timeout=60, maxsize=8)
        self.environment = {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(folder),
            "MODGATE_DATA_DIR": str(folder / "data"),
            **environment,
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.http.clear()

    def call(self, function: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
        """Starts a process or opens a socket. `IsolatedService` does that on another network."""
        return function(*args, **kwargs)

    # Processes

    def start(self, *arguments: str, **environment: str) -> Process:
        with (self.folder / "log").open("a") as log:
            options = {"env": self.environment | environment, "cwd": self.folder, "stdout": log, "stderr": log}
            process = self.call(Process, ["modgate", *arguments], start_new_session=True, **options)
        self.processes.append(process)
        return process

    def listen(self, *arguments: str, port: int | None = None, **environment: str) -> Process:
        """Start `serve` or `web`, and wait until it is ready. The first one started is the one that calls go to."""
        port = port or free_port()
        process = self.start(*arguments, "--port", str(port), **environment)
        process.port, process.url = port, f"http://127.0.0.1:{port}"
        wait_for(lambda: process.poll() is not None or self.is_ready(process.url), 120, "the server")
        if process.poll() is not None:
            raise HarnessError(f"The server stopped:\n{self.log()}")
        self.url = self.url or process.url
        self.token = self.token or self.cli("token", "create", "--role", "admin").strip()
        return process

    def is_ready(self, url: str | None = None) -> bool:
        with suppress(UNREACHABLE):
            return self.call(self.http.request, "GET", f"{url or self.url}/readyz").status == 200
        return False

    def stop(self) -> None:
        for process in self.processes:
            process.terminate()
        while self.processes:
            self.processes.pop().wait(60)

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def run(self, *command: str, check: bool = True, **environment: str) -> subprocess.CompletedProcess[str]:
        options = {"env": self.environment | environment, "cwd": self.folder, "capture_output": True, "text": True}
        result: subprocess.CompletedProcess[str] = self.call(subprocess.run, command, timeout=800, **options)
        if check and result.returncode:
            raise HarnessError(result.stdout + result.stderr)
        return result

    def cli(self, *arguments: str) -> str:
        return self.run("modgate", *arguments).stdout

    # The REST API

    def request(self, path: str, body: Json = None, url: str | None = None) -> urllib3.BaseHTTPResponse:
        """GET, or POST if there is a body."""
        method, headers = "GET" if body is None else "POST", {"Authorization": f"Bearer {self.token}"}
        return self.call(self.http.request, method, f"{url or self.url}{path}", json=body, headers=headers)

    def api(self, path: str, body: Json = None, url: str | None = None) -> Json:
        response = self.request(f"/api/v1/{path}", body, url)
        if response.status >= 300:
            raise HarnessError(f"{path} answered {response.status}: {response.data!r}")
        return response.json()

    def find(self, path: str) -> Json:
        return self.api(path)["results"]

    def push(self, name: str, files: Files) -> None:
        """Commit to the source repository `name` and scan it."""
        repository = self.folder / "sources" / name
        is_new = not repository.exists()
        commit(repository, files)
        self.cli("source", *(["add", str(repository)] if is_new else ["scan"]))

    def pending(self, name: str) -> Json:
        (release,) = self.find(f"releases/?plugin={name}&state=pending")
        return release

    def approve(self, name: str, **options: Json) -> Json:
        return self.api(f"releases/{self.pending(name)['id']}/approve/", options)

    def release(self, name: str, files: Files) -> Json:
        self.push(name, files)
        return self.approve(name)

    def revoke(self, release: Json, **fields: str) -> None:
        self.api(f"releases/{release['id']}/revoke/", {"reason": "It leaks tokens.", **fields})

    def publish(self, group: Json, **changes: Json) -> None:
        revision = self.api(f"groups/{group['id']}/revisions/", {"policy": changes})
        self.api(f"policy-revisions/{revision['id']}/publish/", {"percent": 100, "accept_promotion": True})


class IsolatedService(Service):
    """A service on a throwaway network, where throwaway hosts can enrol."""

    def __init__(self, network: Network, folder: Path) -> None:
        super().__init__(folder)
        self.network = network

    def call(self, function: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
        return self.network.call(function, *args, **kwargs)

    def serve(self) -> None:
        self.listen("serve", port=PRIVATE_PORT)

    def group(self, **policy: Json) -> Json:
        group = self.api("groups/", {"name": f"group-{uuid4().hex[:8]}"})
        if policy:
            self.publish(group, **policy)
        return group

    def enroll(self, host: Host, group: Json = None) -> int:
        """Returns the host's id."""
        token = self.api("enrollment-tokens/", {"group": group["name"]} if group else {})["token"]
        # The throwaway host shares this machine's service manager, if it has one.
        host.root.run("modgate-agent", "enroll", self.url, "--token", token, "--no-service")
        return int(self.find("hosts/?ordering=-id")[0]["id"])
