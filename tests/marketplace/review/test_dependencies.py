import pytest

from governance.audit.log import CLI
from governance.errors import Conflict
from marketplace.catalog import listings
from marketplace.decisions import approval, bulk, revocation
from marketplace.review.blockers import blockers
from marketplace.review.concerns import concerns
from tests.marketplace.repos import FETCH
from tests.marketplace.reviewing import DOWNLOAD_AND_RUN, approved, configure, listed, release, review_of

pytestmark = pytest.mark.django_db


def needs_lib(versions):
    return {"dependencies": [{"name": "lib", "version": versions, "marketplace": "upstream"}]}


def test_dependencies_must_be_approved_first_or_in_the_same_step():
    app = release("app", dependencies=["lib@upstream"])
    with pytest.raises(Conflict, match="depends on lib"):
        approval.approve(CLI, app, with_dependencies=True)
    release("lib", dependencies=[{"name": "base", "version": "^1"}])
    release("base", dependencies=["app"])
    with pytest.raises(Conflict, match="depends on lib"):
        approval.approve(CLI, app)
    approval.approve(CLI, app, with_dependencies=True)
    assert set(listed()) == {"app", "lib", "base"}


def test_nothing_in_a_group_is_served_until_all_of_it_may_be(reviewer, admin):
    configure(second_approver_reach="network")
    app, _ = release("app", dependencies=["lib"]), release("lib", body=FETCH)
    approval.approve(reviewer, app, with_dependencies=True)
    assert listed() == {}
    approval.approve(admin, app, with_dependencies=True)
    assert set(listed()) == {"app", "lib"}


def test_a_dependency_with_a_serious_finding_is_not_approved_unseen():
    app, _ = release("app", dependencies=["lib"]), release("lib", body=DOWNLOAD_AND_RUN)
    with pytest.raises(Conflict, match=r"lib 1\.0\.0 cannot be approved"):
        approval.approve(CLI, app, with_dependencies=True)
    assert listed() == {}


def test_a_needed_plugin_cannot_be_withdrawn_but_can_be_revoked():
    lib, app = approved("lib"), approved("app", dependencies=["lib"])
    with pytest.raises(Conflict, match="needed by app"):
        approval.withdraw(CLI, lib, reason="Tidying.")
    assert set(listed()) == {"app", "lib"}
    revocation.revoke(CLI, lib, "Leaks.")
    assert "depends on lib, which was revoked" in review_of(app).attention


@pytest.mark.parametrize(
    ("version", "wanted", "fits"),
    [
        ("1.2.3", "^1.2.0", True),
        ("1.2.3+build7", "=1.2.3", True),
        ("v1.2", ">= 1.0  <2", True),
        ("1.2.3", "^2 || ~1.2", True),
        ("1.2.3", "^2.0", False),
        ("1.2.3", ">= 2", False),
        ("2.0.0-beta.1", "^2.0.0", False),
        ("2.0.0-beta.1", "^2.0.0-0", True),
        ("nightly", "^1", True),
        ("1.2.3", "some - day", True),
    ],
)
def test_the_listed_dependency_must_fit_a_range_that_can_be_read(version, wanted, fits):
    approved("lib", version)
    assert (not blockers(review_of(release("app", **needs_lib(wanted))))) is fits


def test_a_plugin_and_its_dependency_move_to_a_new_major_version_together():
    approved("lib")
    approved("app", **needs_lib("^1"))
    app = release("app", "2.0.0", **needs_lib("^2"))
    with pytest.raises(Conflict, match=r"needs lib \^2, which lib 1.0.0 does not fit"):
        approval.approve(CLI, app)
    lib = release("lib", "2.0.0")
    approval.approve(CLI, app, with_dependencies=True)
    assert listed() == {"app": "2.0.0", "lib": "2.0.0"}
    assert review_of(app).attention == review_of(lib).attention == ""


def test_a_pinned_dependency_is_not_counted_on_to_move():
    listings.pin(CLI, approved("lib"))
    release("lib", "2.0.0")
    with pytest.raises(Conflict, match="does not fit"):
        approval.approve(CLI, release("app", **needs_lib("^2")), with_dependencies=True)


def test_only_a_person_who_sees_it_can_approve_an_update_that_breaks_a_dependent():
    configure(auto_approve=True)
    approved("lib")
    app = approved("app", **needs_lib("^1"))
    assert review_of(release("lib", "1.1.0")).automatic
    lib = release("lib", "2.0.0")
    assert "app 1.0.0 needs lib ^1" in concerns(review_of(lib))[0].message
    assert "on its own" in bulk.decide_many(CLI, [review_of(lib)], "approve")[0].error
    approval.approve(CLI, lib)
    assert "lib 2.0.0 does not fit" in review_of(app).attention


@pytest.mark.parametrize(
    "go_back", [lambda lib: listings.roll_back(CLI, lib.plugin), lambda lib: revocation.revoke(CLI, lib, "Leaks.")]
)
def test_going_back_past_a_dependents_range_flags_it(go_back):
    approved("lib")
    lib, app = approved("lib", "2.0.0"), approved("app", **needs_lib("^2"))
    go_back(lib)
    assert listed()["lib"] == "1.0.0" and "does not fit" in review_of(app).attention


def test_a_release_whose_range_is_no_longer_met_cannot_be_pinned():
    approved("lib")
    old = approved("app", **needs_lib("^1"))
    approved("lib", "2.0.0")
    approved("app", "2.0.0", **needs_lib("^2"))
    with pytest.raises(Conflict, match="does not fit"):
        listings.pin(CLI, old)
