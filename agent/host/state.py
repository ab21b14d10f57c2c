"""What the agent remembers. It is one private file, so it changes all at once."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from agent.errors import AgentError
from agent.host import disk
from agent.host.layout import Layout
from agent.protocol.bundle import Bundle, verify

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl


class NotEnrolled(AgentError):
    """There is no usable enrolment."""


@dataclass(frozen=True)
class State:
    server: str
    git_url: str
    host: str
    group: str
    key: str
    token: str = field(repr=False)
    git_token: str = field(repr=False)
    ca_certificates: str = ""
    # The last good bundle as signed, and the highest serial accepted from each group.
    signed: str = field(default="", repr=False)
    etag: str = ""
    serials: dict[str, int] = field(default_factory=dict)

    def bundle(self) -> Bundle | None:
        return verify(self.signed.encode(), self.key)[0] if self.signed else None

    def encode(self) -> bytes:
        return json.dumps(vars(self)).encode()


def state_file(layout: Layout) -> Path:
    return layout.state / "state.json"


def load(layout: Layout) -> State:
    advice = "Run: modgate-agent enroll URL --token TOKEN"
    try:
        return State(**json.loads(state_file(layout).read_bytes()))
    except FileNotFoundError:
        raise NotEnrolled(f"This host is not enrolled. {advice}") from None
    except (ValueError, TypeError):
        raise NotEnrolled(f"{state_file(layout)} is damaged; the policy in place is unchanged. {advice}") from None


def save(layout: Layout, state: State) -> None:
    disk.write(state_file(layout), state.encode(), disk.PRIVATE_FILE)


@contextmanager
def locked(layout: Layout) -> Iterator[None]:
    """Keeps the service and a command from changing the host together. A killed holder releases it."""
    disk.make_folder(layout.state, disk.PRIVATE_FOLDER)
    with (layout.state / "lock").open("ab") as file:
        if sys.platform == "win32":
            msvcrt.locking(file.fileno(), msvcrt.LK_LOCK, 1)
        else:
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
