import pytest

from policies.bundles import compile as compiler
from policies.bundles import publisher
from policies.bundles.tasks import publish_outdated


@pytest.fixture
def upgrade(monkeypatch):
    """Installs a Modgate with another guard, and starts it."""

    def install():
        files = compiler.guard_marketplace_files() | {"modgate-guard/hooks/new.ts": "export {}"}
        for module in (compiler, publisher):
            monkeypatch.setattr(module, "guard_marketplace_files", lambda: files)
        publish_outdated()

    return install
