import os

import pytest
from django.core.cache import cache
from django.test import Client
from rest_framework.test import APIClient

from governance.accounts import tokens
from governance.accounts.models import User
from governance.audit.log import CLI
from governance.jobs.queue import run_pending

pytest_plugins = ["tests.client.fixtures", "tests.clock"]


ALL_TESTS = bool(os.environ.get("ALL_TESTS"))  # set by .ci/run
SLOW = {"client", "browser", "servers", "packaging"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    chosen = ALL_TESTS or config.option.markexpr or config.args_source == config.ArgsSource.ARGS
    for item in items:
        markers = {marker.name for marker in item.iter_markers()}
        if not chosen and (needs := min(markers & SLOW, default=None)):
            item.add_marker(pytest.mark.skip(f"A {needs} test: run .ci/run, or pytest -m {needs}"))
        # Lets `-m django_db` pick every test that uses the suite's database.
        if "django_db" not in markers and {"db", "transactional_db", "live_server"} & set(item.fixturenames):
            item.add_marker(pytest.mark.django_db)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """`.ci/run` installs everything, so a skip there means that a test was lost."""
    report = yield
    if report.skipped and ALL_TESTS:
        report.outcome, report.longrepr = "failed", f"Skipped, though ALL_TESTS is set: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def fresh_caches(settings, tmp_path_factory):
    settings.CACHE_DIR = tmp_path_factory.mktemp("cache")
    cache.clear()


def person(role):
    @pytest.fixture(name=role)
    def fixture(db):
        return User.objects.create_user(role, role=role)

    return fixture


admin, reviewer, auditor, developer = map(person, ["admin", "reviewer", "auditor", "developer"])


@pytest.fixture
def api():
    """`api(user)` calls the REST API with a token of theirs."""

    def client_for(user, **scope):
        _, secret = tokens.issue(CLI, user, **{"name": "test", "role": user.role, **scope})
        return APIClient(headers={"Authorization": f"Bearer {secret}"})

    return client_for


@pytest.fixture
def console():
    """`console(user)` is a browser session of theirs."""

    def client_for(user):
        client = Client()
        client.force_login(user)
        return client

    return client_for


@pytest.fixture
def run_jobs(db):
    return run_pending
