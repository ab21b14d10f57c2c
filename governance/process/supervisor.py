"""Keeping the web server and the worker alive under one parent, and never beyond it."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

log = logging.getLogger(__name__)
GRACE_SECONDS = 3
_SUPERVISED = "MODGATE_SUPERVISED"


def supervise(commands: list[list[str]], started: Callable[[], None]) -> None:
    """Run each `modgate` command, starting again any that ends, until SIGINT or SIGTERM."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    children = [_start(command) for command in commands]
    try:
        started()
        while not stopping.wait(0.5):
            for index, child in enumerate(children):
                if child.poll() is not None:
                    log.warning("%s ended with status %d; starting it again", commands[index][0], child.returncode)
                    _kill_group(child)
                    children[index] = _start(commands[index])
    finally:
        for child in children:
            child.terminate()
        deadline = time.monotonic() + GRACE_SECONDS
        for child in children:
            with suppress(subprocess.TimeoutExpired):
                child.wait(max(deadline - time.monotonic(), 0))
            _kill_group(child)


def die_with_parent() -> None:
    """In a supervised child: end the whole process group when the parent's end of standard input closes."""

    def watch(pipe: int) -> None:
        os.read(pipe, 1)
        os.killpg(0, signal.SIGKILL)

    if os.environ.pop(_SUPERVISED, None):
        threading.Thread(target=watch, args=[os.dup(0)], daemon=True).start()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def _start(command: list[str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "governance", *command],  # -P: never import from the working folder
        stdin=subprocess.PIPE,
        env={**os.environ, _SUPERVISED: "1"},
        start_new_session=True,
    )


def _kill_group(child: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
