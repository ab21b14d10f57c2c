"""The files of releases that nobody approved, long after they were superseded."""

from datetime import timedelta

import pytest
from django.utils import timezone

from governance.audit.log import CLI
from governance.errors import Conflict
from marketplace.decisions.approval import approve
from marketplace.decisions.revocation import revoke
from marketplace.models import Blob, Release
from marketplace.releases.retention import remove_old_files
from marketplace.releases.store import tree_of
from tests.marketplace.repos import make_release, mod_files
from tests.marketplace.reviewing import add_rule

pytestmark = pytest.mark.django_db


def release(number):
    return make_release("notes", mod_files("notes", f"{number}.0.0") | {"own.txt": f"only in {number}"})


def age():
    Release.objects.update(created_at=timezone.now() - timedelta(days=200))


@pytest.fixture
def removed():
    old = release(1)
    release(2)
    age()
    remove_old_files()
    return Release.objects.get(pk=old.pk)


def test_only_long_superseded_releases_that_were_never_approved_or_revoked_lose_their_files():
    approved, revoked, unwanted, lately_superseded = map(release, range(4))
    approve(CLI, approved), revoke(CLI, revoked, "It leaks.")
    age()
    release(9)

    remove_old_files()

    assert list(Release.objects.filter(files_removed=True)) == [unwanted]
    assert not Blob.objects.filter(pk=unwanted.files["own.txt"]["sha256"]).exists()
    assert all(len(tree_of(kept)) == 5 for kept in (approved, revoked, lately_superseded))


def test_such_a_release_cannot_be_approved_until_upstream_brings_it_back(removed):
    with pytest.raises(Conflict, match="files were removed"):
        approve(CLI, removed)
    assert approve(CLI, release(1)).release == removed


def test_it_can_still_be_revoked_and_its_pages_say_why_no_file_shows(removed, admin, console, api):
    add_rule("flag", "hook")
    pages = f"/releases/{removed.pk}/"
    for path in ("", "file/?path=own.txt", "file/changes/?path=own.txt"):
        assert "files were removed" in console(admin).get(pages + path).text
    assert console(admin).get(f"{pages}file/download/?path=own.txt").status_code == 404
    assert api(admin).get(f"/api/v1{pages}file/?path=own.txt").status_code == 409
    assert revoke(CLI, removed, "It leaks.").releases.get() == removed
