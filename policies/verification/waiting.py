"""The harness's one error, and waiting for a condition."""

import time
from collections.abc import Callable
from typing import TypeVar

Found = TypeVar("Found")


class HarnessError(Exception):
    """A step on a throwaway host or server did not go as expected."""


def wait_for(condition: Callable[[], Found], seconds: float, what: str) -> Found:
    """Returns the condition's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise HarnessError(f"Waited {seconds} s for {what}.")
        time.sleep(0.1)
    return result
