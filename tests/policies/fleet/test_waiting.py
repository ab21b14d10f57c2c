import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections

from governance.audit.log import CLI
from governance.keys import hash_token
from governance.web import threads
from marketplace.decisions.revocation import revoke
from policies.fleet import waiting
from policies.fleet.roster import Roster
from tests.marketplace.repos import make_release
from tests.policies.fake_host import FakeHost

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("news", ["enrolment", "revocation"])
def test_a_poll_is_held_by_a_process_that_has_not_seen_what_the_host_has(monkeypatch, news):
    laptop, lagging, ours = FakeHost(), Roster(), connections["default"]
    lagging.refresh()
    if news == "enrolment":
        laptop = FakeHost("another")
    else:
        revoke(CLI, make_release("notes"), "It leaks.")
    etag = laptop.poll()["ETag"].strip('"')

    async def is_held():
        waiter = asyncio.create_task(room.wait(hash_token(laptop.token), etag, 50))
        while not (waiter.done() or room._waiters):
            await asyncio.sleep(0.01)
        return not waiter.done()

    room = waiting.WaitingRoom()
    monkeypatch.setattr(waiting, "roster", lagging)
    monkeypatch.setattr(ours, "_thread_sharing_count", 1)  # so that the lookup sees the test's transaction
    monkeypatch.setattr(ours, "close_if_unusable_or_obsolete", lambda: None)
    with ThreadPoolExecutor(1, initializer=connections.__setitem__, initargs=("default", ours)) as lookups:
        monkeypatch.setattr(threads, "DOWNLOADS", lookups)
        with ThreadPoolExecutor() as pool:  # a browser test may have left an event loop in this thread
            assert pool.submit(asyncio.run, is_held()).result(20)
