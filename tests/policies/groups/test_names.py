"""A name in a policy either matches what the client has, or somebody is told."""

import json

import pytest

from policies.groups.names import KnownNames
from policies.models import HostGroup
from policies.policy.document import Policy
from tests.marketplace.reviewing import approved
from tests.pages import Page
from tests.policies.publishing import delivered, draft, exception, make_host, publish, saw

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def known():
    option = {"type": "string", "title": "Address", "description": "Where to send it."}
    manifest = {"name": "branch-status", "version": "1.0.0", "userConfig": {"apiEndpoint": option}}
    approved("branch-status", files={".claude-plugin/plugin.json": json.dumps(manifest)})
    approved("mod-1")
    saw(make_host("laptop"), "Miner@vendor")


def problems(**fields):
    return [(problem.code, problem.message) for problem in KnownNames().problems(Policy(**fields), Policy())]


def test_a_block_in_another_letter_case_blocks():
    assert publish(blocked=["Branch-Status", "branch-status"]).policy.blocked == ["branch-status"]
    assert delivered().enabled["branch-status@approved"] is False


def test_every_other_name_takes_the_letter_case_of_what_it_names():
    policy = publish(
        marketplaces=["Approved"],
        required=["Branch-Status@Approved"],
        append=["MOD-1@Approved"],
        options={"BRANCH-STATUS@approved": {"apiendpoint": "x"}},
        exceptions=[exception("miner@VENDOR"), exception("miner")],
    ).policy

    assert (policy.required, policy.append) == (["branch-status@approved"], ["mod-1@approved"])
    assert policy.options == {"branch-status@approved": {"apiEndpoint": "x"}}
    assert [item["plugin"] for item in policy.exceptions] == ["Miner@vendor", "Miner"]


@pytest.mark.parametrize(
    ("fields", "meant"),
    [
        ({"blocked": ["brnach-status"]}, "branch-status"),
        ({"blocked": ["branch_status@approved"]}, "branch-status@approved"),
        ({"blocked": ["branch-status@aproved"]}, "branch-status@approved"),
        ({"blocked": ["minerr"]}, "Miner"),
        ({"exceptions": [exception("branch-statu")]}, "branch-status"),
        ({"required": ["branch-statys@approved"]}, "branch-status@approved"),
        ({"options": {"branchstatus@approved": {"a": 1}}}, "branch-status@approved"),
        ({"options": {"branch-status@approved": {"apiEndpiont": 1}}}, "apiEndpoint"),
    ],
)
def test_a_misspelt_name_is_caught(fields, meant):
    ((code, message),) = problems(**fields)
    assert code == "misspelt-name" and message.endswith(f"Did you mean {meant}?")


@pytest.mark.parametrize("name", ["not-seen-yet", "mod-2", "branch-status@vendor"])
def test_a_name_that_matches_nothing_is_published_with_a_warning(call, browser, name):
    published = call("post", f"policy-revisions/{draft(blocked=[name]).pk}/publish/")
    assert [problem["code"] for problem in published["problems"]] == ["unknown-name"]
    assert f"has {name}, so it blocks nothing" in Page(browser.get(HostGroup.default().get_absolute_url())).text


def test_known_names_raise_nothing():
    assert problems(blocked=["branch-status", "mod-1@approved", "miner", "Miner@vendor"]) == []


def test_a_misspelt_block_needs_confirming_once(call, browser):
    revision = draft(blocked=["brnach-status"])
    assert "accept_names" in Page(browser.get(revision.get_absolute_url())).values("name")
    assert "Did you mean branch-status?" in call("post", f"policy-revisions/{revision.pk}/publish/", 400)["detail"]
    call("post", f"policy-revisions/{revision.pk}/publish/", accept_names=True)
    call("post", f"policy-revisions/{draft(mode='lockdown').pk}/publish/")
