"""Collects the load records that the guard leaves. Any user can put anything in the spool."""

import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from agent.host.users import read_untrusted, user_name
from agent.json_values import listed
from agent.protocol.report import MAX_LOADS, Record, clean_load

MAX_FILE_BYTES = 256 * 1024
MAX_RECORDS_PER_FILE = 50
MAX_BATCH_BYTES = 256 * 1024
# Junk in the spool must not hold up the next poll.
MAX_ENTRIES_SEEN = 10_000
MAX_BYTES_READ = 8 * 1024 * 1024
# A younger file that cannot be read may still be being written.
SECONDS_TO_FINISH = 60


@dataclass
class Batch:
    records: list[Record] = field(default_factory=list)
    modified: dict[Path, int] = field(default_factory=dict)
    full: bool = False

    def discard(self) -> None:
        """Delete the files once the server has the records, except those that the guard has written again."""
        for path, modified in self.modified.items():
            with suppress(OSError):
                if path.lstat().st_mtime_ns == modified:
                    path.unlink()


def collect(spool: Path) -> Batch:
    """As many records as fit one receipt. Whatever is not a record is deleted."""
    batch, size, bytes_read = Batch(), 0, 0
    with suppress(FileNotFoundError), os.scandir(spool) as entries:
        # Folders are never deleted, so they must not use up the round.
        for entry in islice((entry for entry in entries if not entry.is_dir(follow_symlinks=False)), MAX_ENTRIES_SEEN):
            if bytes_read > MAX_BYTES_READ:
                break
            if len(batch.records) + MAX_RECORDS_PER_FILE > MAX_LOADS or size > MAX_BATCH_BYTES:
                batch.full = True
                break
            with suppress(OSError):
                path = Path(entry.path)
                info = path.lstat()
                bytes_read += min(info.st_size, MAX_FILE_BYTES)
                if records := _read(path, info):
                    batch.records += records
                    batch.modified[path] = info.st_mtime_ns
                    size += len(json.dumps(records))
                elif abs(time.time() - info.st_mtime) > SECONDS_TO_FINISH:
                    path.unlink()
    return batch


def _read(path: Path, info: os.stat_result) -> list[Record]:
    if info.st_nlink != 1:  # a hard link would pass off another user's file as records
        return []
    raw = listed(read_untrusted(path, info.st_uid, MAX_FILE_BYTES), "records")[:MAX_RECORDS_PER_FILE]
    # The file's owner says who the user is, whatever a record claims.
    return [record | {"user": user_name(info.st_uid)} for record in map(clean_load, raw) if record]
