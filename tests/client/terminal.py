"""A session of the real client on a pseudo-terminal."""

import json
import os
import pty
import re
import termios
import threading
import time
from contextlib import suppress
from uuid import uuid4

from policies.verification.session import OpenSession
from policies.verification.waiting import wait_for


class TerminalSession(OpenSession):
    """The client as a person runs it, on a pseudo-terminal, past its first-run questions."""

    def __init__(self, account):
        log = f"{account.home}/tmp/{uuid4().hex}.log"
        self.log = account.host.path(log)
        answers = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["offline"]},
            "projects": {f"{account.home}/project": {"hasTrustDialogAccepted": True}},
        }
        account.run("sh", "-c", 'printf %s "$1" > ~/.claude.json', "sh", json.dumps(answers))
        self.keyboard, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (50, 250))
        streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
        command = ["claude", "--permission-mode=default", f"--debug-file={log}"]
        self.process = account.start(*command, env={"TERM": "xterm"}, start_new_session=True, **streams)
        os.close(terminal)
        self.output = b""
        self.reader = threading.Thread(target=self.watch, daemon=True)
        self.reader.start()
        wait_for(lambda: "for shortcuts" in self.screen, 30, "the client's prompt")

    @property
    def screen(self):
        """All that was drawn, with a space for each run of control sequences."""
        return re.sub(r"(\x1b\[[0-9;?<>]*[a-zA-Z]|\s)+", " ", self.output.decode(errors="replace"))

    def watch(self):
        with suppress(OSError):  # how a pseudo-terminal ends
            while chunk := os.read(self.keyboard, 65536):
                self.output += chunk

    def send(self, text):
        os.write(self.keyboard, text.encode())
        time.sleep(0.3)  # or the client takes Enter as part of a paste
        os.write(self.keyboard, b"\r")

    def close(self):
        self.process.terminate()
        self.process.wait(30)
        self.reader.join(5)
        os.close(self.keyboard)
