"""Scans in a child process, so that a plugin which exhausts memory or time takes only that process with it.

The parent sends pickled files, and the child answers each plugin with one line of JSON. The child has just parsed
untrusted code, so nothing that it sends is unpickled, and it is given none of the parent's environment.
"""

import gc
import json
import os
import pickle
import resource
import select
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from scanner import limits
from scanner.packaging.tree import Tree
from scanner.report import Problem, Report

READY = b"ready\n"
STALLED_AFTER = 10  # times its processor seconds, for a child that is stopped or starved
RETIRED_ABOVE = 150 * limits.MIB  # Python keeps the memory that it has used, so a child that has grown is replaced


class OutOfTime(Exception):
    pass


class Died(Exception):
    """The child ran out of memory, crashed or was killed."""


class Child:
    """One child process, for one thread at a time. It ends when it is closed, or when its parent does."""

    def __init__(self, memory: int) -> None:
        """`memory` is in bytes. Raises OSError if the child cannot start."""
        self.memory = memory
        start = "import sys; sys.path[:] = sys.argv[2:]; from scanner.child import serve; serve(int(sys.argv[1]))"
        self._process = subprocess.Popen(
            [sys.executable, "-I", *(["-B"] * sys.dont_write_bytecode), "-c", start, str(memory), *_import_path()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._answers = self._process.stdin, self._process.stdout
        if self._answers.readline() != READY:
            self.close()
            raise OSError("the scanner's process did not start")

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def scan(self, files: Tree, known: Sequence[Problem], seconds: float) -> Report:
        """Raises OutOfTime after that much processor time, or Died. Either closes the child."""
        try:
            with suppress(BrokenPipeError):  # the missing answer says so
                pickle.dump((dict(files), list(known), seconds), self._requests)
                self._requests.flush()
            answer = select.poll()
            answer.register(self._answers, select.POLLIN)
            if not answer.poll(1000 * (5 + STALLED_AFTER * seconds)):
                raise OutOfTime
            if not (line := self._answers.readline(8 * limits.REPORT_BYTES)).endswith(b"\n"):
                self.close()
                raise OutOfTime if self._process.returncode == -signal.SIGPROF else Died
        except BaseException:
            self.close()
            raise
        report, peak = json.loads(line)
        if peak > RETIRED_ABOVE:
            self.close()
        return Report.from_dict(report)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._answers.close()
        with suppress(BrokenPipeError):
            self._requests.close()


def _import_path() -> list[str]:
    return [str(Path(__file__).parents[1]), *filter(None, sys.path)]


def serve(memory: int) -> None:
    """The child's side."""
    from scanner.scan import scan

    _limit(memory)
    gc.disable()
    os.write(sys.stdout.fileno(), READY)
    with suppress(EOFError, BrokenPipeError, MemoryError):
        while True:
            files, known, seconds = pickle.load(sys.stdin.buffer)
            signal.setitimer(signal.ITIMER_PROF, seconds)  # its signal ends the process, even inside a parser
            report = scan(files, known).to_dict()
            signal.setitimer(signal.ITIMER_PROF, 0)
            sys.stdout.buffer.write(json.dumps([report, _peak_memory()]).encode() + b"\n")
            sys.stdout.buffer.flush()
            del files, report
            gc.collect(0)


def _limit(memory: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    inherited = resource.getrlimit(resource.RLIMIT_AS)[0]
    with suppress(ValueError):  # macOS refuses this limit
        memory = memory if inherited == resource.RLIM_INFINITY else min(memory, inherited)
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    with suppress(OSError):  # when a container runs out of memory, Linux then kills this process and not the worker
        Path("/proc/self/oom_score_adj").write_text("1000")


def _peak_memory() -> int:
    """In bytes. On Linux `getrusage` would give the parent's peak, if that is higher."""
    try:
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    except (OSError, IndexError):
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
