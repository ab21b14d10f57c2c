import asyncio
from concurrent.futures import ThreadPoolExecutor

from django.db import DataError, OperationalError

from agent.protocol.report import clean_receipt
from policies.fleet import receipt_queue


def deliver(monkeypatch, store, hosts):
    """What each host is told: None, or the error."""

    async def together():
        return await asyncio.gather(
            *(receipt_queue.accept_receipt(pk, clean_receipt({})) for pk in hosts), return_exceptions=True
        )

    monkeypatch.setattr(receipt_queue, "store_receipts", lambda batch: store([pk for pk, _ in batch]))
    with ThreadPoolExecutor() as pool:  # a browser test may have left an event loop in this thread
        return pool.submit(asyncio.run, together()).result()


def test_receipts_that_arrive_together_share_a_transaction(monkeypatch):
    batches = []
    assert deliver(monkeypatch, batches.append, range(600)) == [None] * 600
    assert [len(batch) for batch in batches] == [500, 100]


def test_no_receipt_is_acknowledged_when_its_batch_fails(monkeypatch):
    def store(hosts):
        raise OperationalError("disk is full")

    assert {type(answer) for answer in deliver(monkeypatch, store, range(3))} == {OperationalError}


def test_one_hosts_bad_receipt_does_not_fail_the_others(monkeypatch):
    def store(hosts):
        if 5 in hosts:
            raise DataError

    assert [pk for pk, answer in enumerate(deliver(monkeypatch, store, range(9))) if answer] == [5]
