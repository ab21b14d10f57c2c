"""Django on an empty installation that lasts for one benchmark."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import django


@contextmanager
def throwaway_installation():
    """Models can be imported only inside it. Yields a folder for the benchmark's own files."""
    with tempfile.TemporaryDirectory() as folder:
        for name in [name for name in os.environ if name == "MODGATE_KEYS_DIR" or name.endswith("_URL")]:
            del os.environ[name]
        os.environ.update(MODGATE_DATA_DIR=f"{folder}/data", DJANGO_SETTINGS_MODULE="governance.settings")
        django.setup()
        from governance.process import database

        database.migrate()
        yield Path(folder)
