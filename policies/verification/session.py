"""Sessions of the real client, read through its debug log."""

import json
import re
import subprocess
import threading
from dataclasses import dataclass
from uuid import uuid4

from policies.verification.host import Account
from policies.verification.waiting import HarnessError, wait_for

TURN_SECONDS = 120


@dataclass
class Turn:
    reply: str
    log: str

    @property
    def ran(self) -> list[str]:
        """The labels of the test mods that heard the prompt, outermost first."""
        return re.findall(r"\bRAN ([\w.-]+)", self.log)

    def tier_of(self, plugin_id: str) -> str | None:
        found = re.search(rf"hooks module {re.escape(plugin_id)} loaded \(.*tier (\w+)", self.log)
        return found[1] if found else None


def prompt(account: Account, text: str = "hi", *flags: str, env: dict[str, str] | None = None) -> Turn:
    """Run a whole session of one turn."""
    log = f"{account.home}/tmp/{uuid4().hex}.log"
    result = account.run("claude", "-p", text, "--debug-file", log, *flags, env=env)
    return Turn(result.stdout.strip(), account.host.path(log).read_text())


class OpenSession:
    """A headless session that stays open between turns."""

    def __init__(self, account: Account, *flags: str, logged: bool = True, env: dict[str, str] | None = None) -> None:
        log = f"{account.home}/tmp/{uuid4().hex}.log"
        self.log = account.host.path(log)
        streams = ["--input-format=stream-json", "--output-format=stream-json", "--verbose"]
        logging = [f"--debug-file={log}"] if logged else []
        self.process = account.start("claude", "-p", *streams, *logging, *flags, stdin=subprocess.PIPE, env=env)
        self.notices: list[str] = []  # the lines that mods have shown to the user

    def send(self, text: str) -> str:
        """Returns the reply. A client that takes longer than TURN_SECONDS is killed."""
        message = {"type": "user", "message": {"role": "user", "content": text}}
        print(json.dumps(message), file=self.process.stdin, flush=True)
        watchdog = threading.Timer(TURN_SECONDS, self.process.kill)
        watchdog.start()
        try:
            for event in map(json.loads, self.process.stdout or ()):
                if event.get("subtype") == "ui_log":
                    self.notices.append(event["text"])
                if event["type"] == "result":
                    return str(event["result"])
        except (ValueError, KeyError, AttributeError) as error:
            raise HarnessError(f"The client's output is not the expected stream of JSON: {error!r}") from error
        finally:
            watchdog.cancel()
        raise HarnessError("The client ended without a reply.")

    def prompt(self, text: str = "hi") -> Turn:
        start = len(self.read_log())
        reply = self.send(text)
        wait_for(lambda: "[API REQUEST]" in self.read_log()[start:], 20, "a model request in the debug log")
        return Turn(reply, self.read_log()[start:])

    def read_log(self) -> str:
        return self.log.read_text() if self.log.exists() else ""

    def close(self) -> None:
        self.process.communicate(timeout=30)
