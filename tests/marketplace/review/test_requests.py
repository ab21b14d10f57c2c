import pytest

from governance.audit.log import CLI
from governance.errors import Conflict, Refused
from marketplace.decisions import approval, revocation
from marketplace.marketplaces import marketplaces
from marketplace.models import PluginRequest, Review
from marketplace.requests.answers import decline, request_plugin, visible_requests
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
