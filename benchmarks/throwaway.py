"""Django on an empty installation that lasts for one benchmark."""

import os
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import django

from tests import postgres
from tests.production.cluster import Redis


@contextmanager
def throwaway_installation(production=False):
    """Models can be imported only inside it. Yields a folder for the benchmark's own files.

    With `production` it runs on a PostgreSQL, with fsync on, and a Redis of its own.
    """
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        for name in [name for name in os.environ if name == "MODGATE_KEYS_DIR" or name.endswith("_URL")]:
            del os.environ[name]
        if production:
            (redis := Redis()).start()
            stack.callback(redis.stop)
            os.environ.update(DATABASE_URL=stack.enter_context(postgres.running(fsync=True)).url(), REDIS_URL=redis.url)
        os.environ.update(MODGATE_DATA_DIR=f"{folder}/data", DJANGO_SETTINGS_MODULE="governance.settings")
        django.setup()
        from governance.process import database

        database.migrate()
        yield Path(folder)
