import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from governance.audit.log import CLI
from governance.errors import Conflict, Refused
from marketplace.catalog import listings
from marketplace.decisions import approval, revocation
from marketplace.marketplaces import marketplaces
from marketplace.models import Plugin, PluginRequest, Review, Source
from marketplace.requests.answers import decline, match, request_plugin, rework_answers, visible_requests
from marketplace.requests.subjects import parse
from marketplace.sources import registry, runs
from policies.verification.mods import commit
from tests.marketplace.repos import mod_files
from tests.marketplace.reviewing import approved, release, review_of

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    "spelling",
    [
        "Notes",
        "notes@upstream",
        "https://GIT.example.com/mods/notes/",
        "git@git.example.com:mods/notes.git",
        "git.example.com/mods/notes?tab=readme",
    ],
)
def test_duplicates_merge_however_they_are_spelt(spelling, developer, auditor):
    notes = release()
    first = request_plugin(developer, "notes", "For my team.")
    assert request_plugin(auditor, spelling) == request_plugin(developer, spelling) == first
    assert review_of(notes).demand == visible_requests(developer).get().demand == 2


@pytest.mark.parametrize("subject", ["notes", "https://git.example.com/mods/notes"])
def test_a_request_for_an_unknown_plugin_is_answered_when_it_is_found_and_approved(subject, developer):
    request = request_plugin(developer, subject)
    calm, notes = release("calm"), release()
    assert [review.release for review in Review.objects.queue()] == [notes, calm]
    approval.approve(CLI, notes)
    request.refresh_from_db()
    assert request.state == "approved" and "claude plugin install notes@approved" in request.answer


def test_a_rejection_answers_with_its_reason(developer):
    notes = release()
    request_plugin(developer, "notes")
    approval.reject(CLI, notes, reason="Use diary instead.")
    assert visible_requests(developer).values_list("state", "answer").get() == ("declined", "Use diary instead.")
    assert review_of(notes).demand == 0


def test_rejecting_one_plugin_does_not_answer_a_request_for_its_whole_repository(developer):
    notes = release()
    release("diary", source=notes.source)
    request_plugin(developer, notes.source.url)
    approval.reject(CLI, notes)
    assert PluginRequest.objects.get().state == "open"


def test_what_is_already_decided_is_answered_at_once(developer):
    approved()
    revocation.revoke_plugin(CLI, release("bad").plugin, "Leaks.")
    assert [request_plugin(developer, name).state for name in ("notes", "bad")] == ["approved", "declined"]


def test_a_request_puts_the_plugin_in_that_marketplaces_queue(developer):
    lab, notes = marketplaces.create_marketplace(CLI, name="lab"), release()
    request_plugin(developer, "notes", marketplace=lab)
    assert (review_of(notes, lab).demand, review_of(notes).demand) == (1, 0)


def test_a_declined_request_is_closed_and_can_be_made_again(developer):
    first = decline(CLI, request_plugin(developer, "notes"), "Not this year.")
    with pytest.raises(Conflict):
        decline(CLI, first, "Again.")
    assert request_plugin(developer, "notes") != first


@pytest.mark.parametrize("subject", ["", "two words", "https://me:secret@git.example.com/a", "file:///etc", "a" * 600])
def test_a_subject_must_be_a_name_or_an_address_without_credentials(subject, developer):
    with pytest.raises(Refused):
        request_plugin(developer, subject)


def answer(request):
    request.refresh_from_db()
    return request.state, request.answer


def test_a_repositorys_request_waits_for_all_its_plugins_and_stays_apart_from_one_by_name(developer, auditor):
    notes = release()
    diary = release("diary", source=notes.source)
    whole, by_name = request_plugin(developer, notes.source.url), request_plugin(auditor, "diary")
    approval.approve(CLI, notes)
    assert answer(whole) == answer(by_name) == ("open", "")
    assert "install notes@approved" in whole.progress and review_of(diary).demand == 2
    approval.reject(CLI, diary, reason="Too nosy.")
    assert answer(by_name) == ("declined", "Too nosy.")
    assert answer(whole)[0] == "approved" and whole.answer.endswith(
        "notes@approved\ndiary 1.0.0 was rejected. Too nosy."
    )


def test_an_answer_follows_each_later_decision_and_keeps_staffs_reasons_private(developer):
    first, request = release(), request_plugin(developer, "notes")
    approval.reject(CLI, first)
    approval.reopen(CLI, first)
    assert answer(request) == ("open", "") and review_of(first).demand == 1
    approval.approve(CLI, first)
    approval.withdraw(CLI, first, reason="Private.")
    assert answer(request) == ("declined", "The approval of notes 1.0.0 was withdrawn.")
    second = approved(version="1.1.0")
    assert answer(request)[0] == "approved"
    revocation.revoke(CLI, second, "Private.")
    assert answer(request) == ("declined", "notes 1.1.0 has been revoked.")
    release(version="1.2.0")
    assert answer(request)[0] == "open"
    revocation.revoke_plugin(CLI, first.plugin, "Private.")
    assert answer(request) == ("declined", "notes has been revoked.")


def test_a_reviewers_no_stands_until_an_approval(developer):
    request = decline(CLI, request_plugin(developer, "notes"), "Not this year.")
    notes = release()
    assert answer(request) == ("declined", "Not this year.")
    approval.approve(CLI, notes)
    assert answer(request)[0] == "approved"


@pytest.mark.parametrize("version", ["^1.1.0", ">=1.1", "1.x", "1.1.*", " 1.1.0"])
def test_a_range_of_versions_is_refused_rather_than_answered_with_another_version(version, developer):
    approved()
    with pytest.raises(Refused, match="one exact version"):
        request_plugin(developer, f"notes@{version}")


@pytest.mark.parametrize(
    "subject",
    ["notes@1.1.0", "Notes@v1.1.0", "notes@1.1.0+0123abcd@approved", "notes@1.1.0+build.5", "notes@approved@1.1.0"],
)
def test_a_request_for_a_version_follows_that_release(subject, developer):
    notes = approved().plugin
    request = request_plugin(developer, subject)
    update = release(version="1.1.0")
    assert answer(request) == ("open", "") and request.subject == "notes@1.1.0"
    approval.approve(CLI, update)
    assert answer(request) == (
        "approved",
        "notes 1.1.0 is approved. Install it with: claude plugin install notes@approved",
    )
    listings.roll_back(CLI, notes)
    assert answer(request)[1].endswith("cannot be installed: the catalog offers notes 1.0.0.")


def test_a_repository_whose_plugins_are_decided_is_answered_at_once(developer):
    notes = release()
    approval.reject(CLI, notes)
    revocation.revoke(CLI, release("diary", source=notes.source), "Leaks.")
    assert [request_plugin(developer, each).state for each in (notes.source.url, "notes", "diary")] == ["declined"] * 3


@pytest.mark.parametrize("asked_first", [True, False])
@pytest.mark.parametrize(
    "page", ["tree/main/mods/a", "-/tree/fix/typo/mods/a/", "blob/main/mods/a/README.md", "src/branch/main/mods/a"]
)
def test_a_folders_address_covers_the_plugin_in_it(page, asked_first, developer, tmp_path):
    def ask():
        return request_plugin(developer, f"https://git.example.com/team/mods/{page}")

    folders = {"a": mod_files("notes"), "ab": mod_files("diary")}
    commit(tmp_path, {f"mods/{at}/{path}": text for at, files in folders.items() for path, text in files.items()})
    source = registry.add_source(CLI, tmp_path)
    runs.scan_now(CLI, parallel=1)
    request = asked_first and ask()
    Source.objects.update(url="https://git.example.com/team/mods.git")
    for plugin in source.plugins.all():
        match(Plugin.objects.get(pk=plugin.pk))
    request = request or ask()
    approval.approve(CLI, Plugin.objects.get(name="notes").latest)
    assert answer(request) == ("approved", "notes is approved. Install it with: claude plugin install notes@approved")


def test_the_page_says_what_an_address_is_waiting_for(console, developer, reviewer):
    request_plugin(developer, "https://git.example.com/team/mods")
    assert "An admin must add its source first" in console(reviewer).get("/requests/").text
    registry.add_source(CLI, "git@git.example.com:team/mods.git")
    assert "waits for its first scan" in console(reviewer).get("/requests/").text


def test_every_reason_is_kept_and_can_be_read_whole(console, developer, reviewer):
    long = "Word. " * 100 + "The end."
    for reason in (long, "And for demos.", "And for demos."):
        request = request_plugin(developer, "notes", reason)
    for page in ("/requests/", request.get_absolute_url(), release().get_absolute_url()):
        assert console(reviewer).get(page).text.count(f"{long}\n\nAnd for demos.<") == 1


def test_a_decision_costs_the_same_however_many_plugins_a_requested_repository_has(developer):
    source = release().source
    counts = []
    for batch in "ab":
        last = [release(f"{batch}{number}", source=source) for number in range(25)][-1]
        request_plugin(developer, source.url)
        with CaptureQueriesContext(connection) as queries:
            approval.reject(CLI, last)
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_reworking_corrects_what_an_earlier_release_answered(developer):
    notes = release()
    approval.reject(CLI, notes, reason="No.")
    stale = {"subject": "notes", "key": "notes", "state": "approved", "answer": "Install it."}
    request = PluginRequest.objects.create(marketplace=review_of(notes).marketplace, **stale)
    rework_answers()
    assert answer(request) == ("declined", "No.")


@pytest.mark.parametrize(
    ("address", "target", "folder"),
    [
        ("https://bitbucket.org/team/mods/src/main/a", "bitbucket.org/team/mods", "a"),
        ("https://gitlab.com/team/tools/src/mods", "gitlab.com/team/tools/src/mods", ""),
        ("https://github.com/team/tree/tree/main/My%20Mod", "github.com/team/tree", "my mod"),
        ("https://git.example.com:8443/mods.git/-/tree/main/a?ref_type=heads", "git.example.com/mods", "a"),
        ("ssh://git@git.example.com:2222/team/mods.git", "git.example.com/team/mods", ""),
    ],
)
def test_an_address_is_split_into_its_repository_and_folder(address, target, folder):
    assert parse(address) == (target, "", folder)
