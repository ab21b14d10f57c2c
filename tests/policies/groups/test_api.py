import pytest
from django.utils import timezone

from governance.audit.log import CLI
from governance.audit.models import AuditEvent
from policies.groups.groups import create_group
from policies.models import HostGroup
from tests.marketplace.reviewing import approved
from tests.pages import query_counts
from tests.policies.publishing import delivered, draft, make_host, publish, saw, served_digest

pytestmark = pytest.mark.django_db


def test_a_policy_is_drafted_previewed_rolled_out_and_rolled_back(call):
    group = call("post", "groups/", 201, name="laptops")
    at = f"groups/{group['id']}/"
    saw(make_host("web-1", HostGroup.objects.get(name="laptops")), "notes@approved", served_digest(approved("notes")))

    revision = call("post", f"{at}revisions/", 201, policy={"blocked": ["notes"]}, note="It is noisy")
    assert (revision["number"], revision["state"], call("get", at)["policy"]["blocked"]) == (2, "draft", [])
    of_revision = f"policy-revisions/{revision['id']}/"
    preview = call("get", f"{of_revision}preview/")
    assert preview["changes"] == [{"field": "blocked", "before": [], "after": ["notes"]}]
    assert preview["rehearsal"]["plugins"][0]["hosts"] == ["web-1"]
    assert call("get", f"{of_revision}rehearsal/")["results"][0]["plugin"] == "notes@approved"

    assert call("post", f"{of_revision}publish/", percent=10)["state"] == "rolling-out"
    assert call("post", f"{at}rollout/", percent=100)["policy"]["blocked"] == ["notes"]
    assert call("post", f"{at}rollback/")["policy"]["blocked"] == []
    actions = AuditEvent.objects.filter(actor="admin", action__startswith="policy.").order_by("id")
    assert [event.action[7:] for event in actions] == ["draft", "publish", "rollout", "rollback"]
    assert '"blocked": ["notes"]' in actions.last().before_json


def test_promotion_needs_an_admin_who_has_been_told_that_it_outranks_deny_rules(call, api, reviewer):
    approved("audit")
    path = f"policy-revisions/{draft(prepend=['audit@approved']).pk}/publish/"

    assert api(reviewer).post(f"/api/v1/{path}", {"accept_promotion": True}, format="json").status_code == 403
    assert "outranks your deny rules" in call("post", path, 400)["detail"]
    call("post", path, accept_promotion=True)
    assert delivered().settings["prependPlugins"][2:] == ["audit@approved"]


def test_errors_name_the_field(call):
    body = call("post", f"groups/{HostGroup.default().pk}/revisions/", 400, policy={"settings": {"PrependPlugins": []}})
    assert list(body["errors"]) == ["policy.settings"]


def test_revisions_filter_by_group_and_state(call):
    create_group(CLI, "other")
    publish(hold=True), publish(percent=5, blocked=["a"]), draft(blocked=["b"])

    for number, state in enumerate(["superseded", "live", "rolling-out", "draft"], 1):
        rows = call("get", f"policy-revisions/?group=default&state={state}")["results"]
        assert [(row["number"], row["state"]) for row in rows] == [(number, state)]


def test_only_a_draft_can_be_discarded(call):
    call("delete", f"policy-revisions/{draft(hold=True).pk}/", 204)
    call("delete", f"policy-revisions/{HostGroup.default().revision_id}/", 409)


def test_the_default_group_stays_and_others_go_only_when_empty(call):
    default, group = HostGroup.default(), create_group(CLI, "lab")
    host = make_host("web-1", group)
    call("delete", f"groups/{default.pk}/", 409)
    call("patch", f"groups/{default.pk}/", 409, name="renamed")
    call("post", "groups/", 400, name="lab")
    assert "still has 1 host." in call("delete", f"groups/{group.pk}/", 409)["detail"]

    host.cut_off_at = timezone.now()
    host.save()
    call("delete", f"groups/{group.pk}/", 204)
    assert list(default.hosts.all()) == [host]


def test_lists_and_pages_take_as_many_queries_for_many_rows_as_for_few(api, console, admin):
    digest, group, revision = served_digest(approved("notes")), HostGroup.default(), draft(blocked=["notes"])
    rest, browser = api(admin), console(admin)
    paths = ["groups/", "policy-revisions/", "bundles/", f"policy-revisions/{revision.pk}/preview/"]
    pages = ["/groups/", revision.get_absolute_url(), *(f"/groups/{group.pk}/{p}" for p in ("", "history/", "policy/"))]

    def counts(names):
        for name in names:
            create_group(CLI, name), draft(blocked=[name]), approved(name)
            saw(make_host(name), "notes@approved", digest)
        return query_counts(rest, [f"/api/v1/{path}" for path in paths]) | query_counts(browser, pages)

    assert counts(["one"]) == counts(["two", "three", "four"])
