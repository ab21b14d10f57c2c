"""The web process's threads. Each kind of work has its own, so that no kind can keep another waiting."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from django.conf import settings
from django.db import connection

T = TypeVar("T")

PAGES = ThreadPoolExecutor(settings.WEB_THREADS, "pages")  # the console and the API, which may wait for the write lock
DOWNLOADS = ThreadPoolExecutor(3, "downloads")  # git, and bundles' parts
LOOKUPS = ThreadPoolExecutor(1, "lookups")  # small reads on which many requests wait
PROBES = ThreadPoolExecutor(2, "probes")
REPORTS = ThreadPoolExecutor(1, "reports")  # receipts and last-seen times


def run(pool: ThreadPoolExecutor, function: Callable[[], T]) -> asyncio.Future[T]:
    def with_database() -> T:
        # The database may have restarted. Checking costs a query, so the frequent lookups do it only after an error.
        if pool is not LOOKUPS or connection.errors_occurred:
            connection.close_if_unusable_or_obsolete()
        return function()

    return asyncio.get_running_loop().run_in_executor(pool, copy_context().run, with_database)
