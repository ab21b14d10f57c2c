"""Throwaway hosts that run the real Claude Code client, offline, without touching this machine's own settings."""

import ctypes
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import Any, TypeVar

from policies.verification.mock_api import MockApi
from policies.verification.waiting import HarnessError

ISOLATE = Path(__file__).parent / "isolate.sh"
CLONE_NEWNET = 0x40000000
USER_ID = 54321  # no one's on this machine

Result = TypeVar("Result")


def missing_prerequisite() -> str | None:
    """Why the client cannot run here, or None."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "throwaway hosts need root on Linux"
    if missing := [tool for tool in ("unshare", "nsenter", "setpriv", "ip", "git") if not shutil.which(tool)]:
        return f"throwaway hosts need {', '.join(missing)}"
    if subprocess.run(["unshare", "--mount", "--net", "true"], capture_output=True).returncode:
        return "throwaway hosts need mount and network namespaces"
    return None


class Network:
    """A loopback-only network with the mock API on it. A namespace belongs to a thread, so it has one of its own."""

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1)
        if self.call(ctypes.CDLL(None).unshare, CLONE_NEWNET):
            raise HarnessError("Could not make a network namespace.")
        self.call(subprocess.run, ["ip", "link", "set", "lo", "up"], check=True)
        self.api = self.call(ThreadingHTTPServer, ("127.0.0.1", 0), MockApi)
        self.api_url = f"http://127.0.0.1:{self.api.server_port}"
        threading.Thread(target=self.api.serve_forever, daemon=True).start()

    def call(self, function: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
        """Sockets and processes that `function` opens are on this network."""
        return self.thread.submit(function, *args, **kwargs).result()

    def close(self) -> None:
        self.api.shutdown()
        self.api.server_close()
        self.thread.shutdown()


class Host:
    """A machine with its own /etc, /opt and /var/lib. The rest of the disk is shared with this one."""

    def __init__(self, network: Network, folder: Path, client: Path) -> None:
        self.network = network
        self.children: list[subprocess.Popen[str]] = []
        folder.mkdir(parents=True, exist_ok=True)
        command = ["bash", ISOLATE, folder, client]
        self.holder = network.call(subprocess.Popen, command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        if not self.holder.stdout or self.holder.stdout.readline() != "ready\n":
            raise HarnessError("Could not mount a throwaway host.")
        self.root = self.account("root", uid=0)

    def path(self, inside: str) -> Path:
        """Where this process finds one of the host's files."""
        return Path(f"/proc/{self.holder.pid}/root{inside}")

    def write(self, folder: str, files: Mapping[str, str | bytes]) -> None:
        for name, content in files.items():
            path = self.path(f"{folder}/{name}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def account(self, name: str, uid: int = USER_ID) -> "Account":
        """A user with a new, empty home."""
        account = Account(self, uid, f"/var/lib/homes/{name}")
        for folder in (account.home, f"{account.home}/tmp", f"{account.home}/project"):
            self.path(folder).mkdir(parents=True)
            os.chown(self.path(folder), uid, uid)
        return account

    def close(self) -> None:
        for child in self.children:
            if child.poll() is None:
                child.kill()
                child.wait()
        self.holder.communicate()


@dataclass
class Account:
    host: Host
    uid: int
    home: str

    def start(self, *command: str, env: Mapping[str, str] | None = None, **options: Any) -> subprocess.Popen[str]:
        environment = {
            "PATH": f"/opt/client:{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin:/usr/sbin",
            "HOME": self.home,
            "TMPDIR": f"{self.home}/tmp",
            "LANG": "C.UTF-8",
            "ANTHROPIC_BASE_URL": self.host.network.api_url,
            "ANTHROPIC_API_KEY": "offline",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            **(env or {}),
        }
        enter = ["nsenter", f"--target={self.host.holder.pid}", "--mount", "--net"]
        become = ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        whole = [*enter, *become, "env", f"--chdir={self.home}/project", *command]
        child = subprocess.Popen(whole, env=environment, text=True, **options)
        self.host.children.append(child)
        return child

    def run(
        self, *command: str, check: bool = True, env: Mapping[str, str] | None = None, timeout: float = 120
    ) -> subprocess.CompletedProcess[str]:
        child = self.start(*command, env=env)
        stdout, stderr = child.communicate(timeout=timeout)
        if check and child.returncode:
            raise HarnessError(f"`{' '.join(map(str, command))}` exited with {child.returncode}:\n{stdout}{stderr}")
        return subprocess.CompletedProcess(command, child.returncode, stdout, stderr)
