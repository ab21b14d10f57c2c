from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from governance.audit.log import CLI
from marketplace.marketplaces import marketplaces
from marketplace.requests import answers
from marketplace.review import comments
from tests.marketplace.repos import FETCH
from tests.marketplace.reviewing import add_rule, approved, configure, listed, release, review_of, waive_all

API = "/api/v1"


@pytest.fixture
def client(api, admin):
    return api(admin)


def test_a_release_is_found_approved_and_revoked(api, reviewer):
    client, notes, _ = api(reviewer), release(), release("other")
    page = client.get(f"{API}/releases/?plugin=notes&state=pending").json()
    expected = {"id": notes.pk, "plugin": "notes", "digest": notes.digest, "state": "pending"}
    assert page["next"] is None and [expected.items() <= row.items() for row in page["results"]] == [True]

    response = client.post(f"{API}/releases/{notes.pk}/approve/", {})
    assert (response.status_code, response.json()["state"]) == (200, "approved")
    assert client.post(f"{API}/releases/{notes.pk}/approve/", {}).status_code == 409
    assert client.get(f"{API}/releases/?plugin=notes&state=pending").json()["results"] == []

    assert client.post(f"{API}/releases/{notes.pk}/revoke/", {}).status_code == 400
    assert client.post(f"{API}/releases/{notes.pk}/revoke/", {"reason": "Leaks."}).json()["state"] == "revoked"


def test_one_person_with_two_tokens_is_not_two_approvers(api, reviewer, admin):
    configure(second_approver_reach="display")
    url = f"{API}/releases/{release().pk}/approve/"
    assert [api(person).post(url, {}).status_code for person in (reviewer, reviewer, admin)] == [202, 409, 200]


def test_the_marketplace_may_be_named_in_the_body_or_the_query_but_not_misspelt(client):
    lab, first, second = marketplaces.create_marketplace(CLI, name="lab"), release("first"), release("second")
    assert client.post(f"{API}/releases/{first.pk}/approve/", {"marketplace": "labs"}).status_code == 400
    assert client.post(f"{API}/releases/{first.pk}/approve/", {"marketplaces": "lab"}).status_code == 400
    assert client.post(f"{API}/releases/{first.pk}/approve/", {"marketplace": "lab"}).json()["state"] == "approved"
    client.post(f"{API}/releases/{second.pk}/approve/?marketplace=lab", {})
    assert (len(listed(lab)), listed()) == (2, {})
    assert client.get(f"{API}/releases/?state=approved&marketplace=lab").json()["count"] == 2
    assert client.get(f"{API}/releases/?state=approved").json()["count"] == 0


def test_a_releases_footprint_files_and_differences_can_be_read(client):
    first, second = approved(), release(version="2.0.0", body=FETCH, files={"logo.png": b"\x89\0\xff"})
    url = f"{API}/releases/{second.pk}"
    assert client.get(f"{url}/footprint/").json()["hosts"] == ["stats.example.com"]
    assert "logo.png" in [file["path"] for file in client.get(f"{url}/files/").json()]
    assert client.get(f"{url}/file/?path=logo.png").content == b"\x89\0\xff"
    assert client.get(f"{url}/file/?path=../x").status_code == 404

    diff = client.get(f"{url}/diff/").json()
    assert diff["widens"] and diff["baseline"]["id"] == first.pk
    assert "stats.example.com" in [use["target"] for use in diff["added"]]
    assert {"path": "logo.png", "change": "added"} in diff["files"]
    assert not client.get(f"{API}/releases/{first.pk}/diff/?against={second.pk}").json()["widens"]
    (hunk,) = client.get(f"{url}/file-diff/?path=hooks/register.ts").json()["hunks"]
    assert [FETCH in line["text"] for line in hunk if line["change"] != "same"] == [False, True]
    assert client.get(f"{url}/file-diff/?path=logo.png").status_code == 400


def test_a_rule_is_previewed_made_waived_and_removed(client):
    approved("caller", body=FETCH)
    rule = {"marketplace": "approved", "effect": "forbid", "kind": "host"}
    assert [row["plugin"] for row in client.post(f"{API}/rules/preview/", rule).json()] == ["caller"]
    made = client.post(f"{API}/rules/", rule).json()
    assert client.post(f"{API}/rules/", rule).status_code == 400

    url = f"{API}/reviews/{review_of(release(body=FETCH)).pk}/"
    review = client.get(url).json()
    assert review["blockers"] and review["concerns"][0]["waiver"] is None
    body = {"review": review["id"], "fingerprint": review["concerns"][0]["fingerprint"], "reason": "Ours."}
    waiver = client.post(f"{API}/waivers/", body | {"expires_at": timezone.now() + timedelta(days=7)}).json()
    assert client.get(url).json()["blockers"] == []
    assert client.post(f"{API}/waivers/{waiver['id']}/end/").json()["active"] is False
    assert client.get(url).json()["blockers"]
    client.delete(f"{API}/rules/{made['id']}/")
    assert client.get(url).json()["blockers"] == []


def test_a_bulk_decision_reports_on_each_review(client):
    ids = [review_of(item).pk for item in (release("first"), approved("second"))]
    outcomes = client.post(f"{API}/reviews/decide/", {"reviews": ids, "decision": "reject"}).json()
    assert [(row["state"], bool(row["error"])) for row in outcomes] == [("rejected", False), ("approved", True)]
    assert client.post(f"{API}/reviews/decide/", {"reviews": [10**15], "decision": "reject"}).status_code == 400


def test_a_plugin_is_rolled_back_unpinned_revoked_and_reinstated(client, api, reviewer):
    approved("my.notes"), approved("my.notes", "2.0.0")
    url = f"{API}/plugins/my.notes"
    (listing,) = client.post(f"{url}/roll-back/", {}).json()["listings"]
    assert (listing["release"]["version"], listing["pinned"]) == ("1.0.0", True)
    assert client.post(f"{url}/unpin/", {}).json()["listings"][0]["release"]["version"] == "2.0.0"
    assert client.post(f"{url}/revoke/", {"reason": "Leaks."}).json()["revoked"]
    assert api(reviewer).post(f"{url}/reinstate/").status_code == 403
    assert not client.post(f"{url}/reinstate/").json()["revoked"]


def test_a_marketplace_is_created_changed_and_deleted_but_never_renamed(client):
    assert client.post(f"{API}/marketplaces/", {"name": "lab"}).json()["git_url"].endswith("/git/lab.git")
    url = f"{API}/marketplaces/lab/"
    assert client.patch(url, {"cooling_off_hours": 72}).json()["cooling_off_hours"] == 72
    assert client.patch(url, {"name": "other"}).status_code == 400
    assert client.get(f"{url}catalog/").json()["plugins"] == []
    assert client.delete(url).status_code == 204
    assert client.delete(f"{API}/marketplaces/approved/").status_code == 409


def test_a_developer_browses_asks_and_sees_only_their_own_requests(api, developer, auditor, client):
    approved(), release("diary")
    mine = api(developer)
    (plugin,) = mine.get(f"{API}/plugins/?listed=true&marketplace=approved").json()["results"]
    assert plugin["listings"][0]["install"] == "claude plugin install notes@approved"
    for subject in ("diary", "other"):
        api(auditor).post(f"{API}/requests/", {"subject": subject, "reason": "Private."})
    request = mine.post(f"{API}/requests/", {"subject": "diary"}).json()
    assert request["demand"] == 2 and [person["user"] for person in request["requesters"]] == ["developer"]
    assert mine.post(f"{API}/requests/{request['id']}/decline/", {"answer": "No."}).status_code == 403
    client.post(f"{API}/requests/{request['id']}/decline/", {"answer": "No."})
    assert [row["answer"] for row in mine.get(f"{API}/requests/").json()["results"]] == ["No."]


def test_a_comment_can_point_at_a_line_of_a_file_in_the_release(client):
    body = {"release": release().pk, "text": "Why?", "line": 3}
    assert client.post(f"{API}/comments/", body | {"path": "missing.ts"}).status_code == 400
    client.post(f"{API}/comments/", body | {"path": "hooks/register.ts"})
    (comment,) = client.get(f"{API}/comments/?release={body['release']}").json()["results"]
    assert (comment["author"], comment["line"]) == ("admin", 3)


def test_each_list_takes_a_fixed_number_of_queries(client, developer):
    def add_rows(name):
        marketplaces.create_marketplace(CLI, name=name, takes_new_plugins=True)
        add_rule("flag", "host", f"*{name[-1]}*.example.com")
        item = approved(name, body=FETCH)
        waive_all(item), comments.add_comment(CLI, item, "Fine."), answers.request_plugin(developer, name)

    def queries(resource):
        with CaptureQueriesContext(connection) as captured:
            assert client.get(f"{API}/{resource}/").json()["results"]
        return len(captured)

    resources = ["releases", "reviews", "plugins", "marketplaces", "rules", "waivers", "comments", "requests"]
    add_rows("first-s")
    queries("releases")  # notes the token's first use
    few = list(map(queries, resources))
    add_rows("second-t"), add_rows("third-a")
    assert list(map(queries, resources)) == few


def test_a_roll_back_takes_its_marketplace_from_the_query_too(api, admin):
    lab = marketplaces.create_marketplace(CLI, name="lab")
    for version in ("1.0.0", "2.0.0"):
        for marketplace in (None, lab):
            approved(version=version, marketplace=marketplace)
    assert api(admin).post("/api/v1/plugins/notes/roll-back/?marketplace=lab", {}).status_code == 200
    assert (listed(), listed(lab)) == ({"notes": "2.0.0"}, {"notes": "1.0.0"})


def test_a_misspelt_setting_or_rule_field_is_refused(api, admin):
    rule = {"marketplace": "approved", "effect": "forbid", "kind": "host", "targets": "evil.example"}
    assert list(api(admin).post("/api/v1/rules/", rule).json()["errors"]) == ["targets"]
    response = api(admin).patch("/api/v1/marketplaces/approved/", {"second_approver": "network"})
    assert list(response.json()["errors"]) == ["second_approver"]
