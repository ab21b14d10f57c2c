"""What the server knows of jumps in its own clock, so that a wrong clock deletes nothing.

A job reads the clock every few seconds. A long gap between two readings is a jump: either the clock was changed or the
server was off, and nothing here can tell which. So for a week of running, the time before the jump counts as possible.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

# How far the clocks of two nodes may differ. A stored time further ahead than this was written by a wrong clock.
SKEW = timedelta(minutes=1)
SMALLEST_JUMP = timedelta(minutes=3)
DOUBTED_FOR = timedelta(days=7)


class Jump(NamedTuple):
    """In seconds, so that it can be stored as JSON."""

    size: float  # negative for a jump backwards
    to: float  # the reading after it
    age: float  # how long the server has run since


@dataclass(frozen=True)
class Clock:
    now: datetime
    jumps: list[Jump]  # oldest first

    def read(self, now: datetime, retention: timedelta) -> Self:
        """Returns the clock after one more reading, without the jumps that no longer matter."""
        step = (now - self.now).total_seconds()
        if abs(step) >= SMALLEST_JUMP.total_seconds():
            return type(self)(now, [*self.jumps, Jump(step, now.timestamp(), 0)])
        aged = [jump._replace(age=jump.age + step) for jump in self.jumps]
        longest = max(retention, DOUBTED_FOR).total_seconds()
        return type(self)(now, [j for j in aged if j.age < (longest if j.size < 0 else DOUBTED_FOR.total_seconds())])

    @property
    def possible_times(self) -> list[datetime]:
        """What the clock shows, then what it would show without its last recent jump, its last two, and so on."""
        times = [self.now]
        for jump in reversed(self.jumps):
            if jump.age < DOUBTED_FOR.total_seconds():
                times.append(times[-1] - timedelta(seconds=jump.size))
        return times

    @property
    def steady_for(self) -> timedelta:
        """How long the server has run since the last jump."""
        return timedelta(seconds=self.jumps[-1].age) if self.jumps else DOUBTED_FOR

    @property
    def has_returned(self) -> bool:
        """Whether it was ahead lately, and now shows again what it would have shown without any recent jump."""
        now, *others = self.possible_times
        return bool(others) and abs(others[-1] - now) < SMALLEST_JUMP and self.jumps[-1].size < 0

    def cutoff(self, retention: timedelta) -> datetime:
        """Returns the time before which a record is older than `retention`, whichever reading was the right one.

        A record written while the clock was 120 days slow looks 120 days old. So after a jump backwards, the cutoff
        stays at or before the time jumped to, until `retention` has really passed.
        """
        slow = [jump.to for jump in self.jumps if jump.size < 0 and jump.age < retention.total_seconds()]
        floors = [datetime.fromtimestamp(to, UTC) - SMALLEST_JUMP for to in slow]
        return min([min(self.possible_times) - retention, *floors])
