import json
import os
import tracemalloc

from governance.backup import tables
from marketplace.models import Blob


def test_a_table_is_dumped_whole_without_being_held_in_memory(db, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_BYTES", 300_000)
    Blob.objects.bulk_create(Blob(f"{number:064}", os.urandom(200_000)) for number in range(101))

    tracemalloc.start()
    dumped = [int(json.loads(line)["sha256"]) for line in tables.dump(Blob)]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert dumped == list(range(101)) and peak < 5_000_000
