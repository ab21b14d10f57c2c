"""The server's clock, under a test's control."""

from datetime import timedelta

import pytest
from django.utils import timezone

from governance.installation import Installation
from governance.jobs import queue
from governance.tasks import read_clock


class ServerClock:
    def __init__(self):
        self.offset = timedelta()

    def jump(self, **amount):
        self.offset += timedelta(**amount)

    def run_for(self, step=timedelta(minutes=2), **amount):
        """Lets time pass with the server running."""
        left = timedelta(**amount)
        while left:
            self.offset += (passed := min(step, left))
            left -= passed
            read_clock()


@pytest.fixture
def clock(db, monkeypatch):
    """Moves `timezone.now`, including where a model's field has it as its default."""
    # The test database was made a while ago, and no job has read the clock since: that would count as a jump.
    Installation.objects.update(clock_read_at=timezone.now())
    clock, real = ServerClock(), timezone.datetime

    class Moved:
        @staticmethod
        def now(tz=None):
            return real.now(tz) + clock.offset

    monkeypatch.setattr(timezone, "datetime", Moved)
    return clock


def run_periodic_jobs():
    for task in queue.periodic():
        task.enqueue(key="periodic")
    queue.run_pending()
