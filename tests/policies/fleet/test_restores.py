"""The real agent against the real views, with the database rolled back under it as a restore would."""

import json
import shutil
from contextlib import contextmanager
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.db import transaction

from agent.host import enrollment, state
from agent.host.sync import Agent
from agent.protocol.bundle import sign
from agent.protocol.parts import attach
from governance.audit.log import CLI
from governance.audit.models import AuditEvent
from marketplace.decisions.approval import approve
from marketplace.decisions.revocation import revoke
from policies.bundles.publish import rotate_signing_key
from policies.fleet.membership import move
from policies.fleet.status import with_status
from policies.groups.groups import create_group
from policies.models import Host, LostRevocation, Part
from tests.agent.stand_in import split
from tests.marketplace.repos import make_release
from tests.policies.fake_host import FakeHost

pytestmark = pytest.mark.django_db


@contextmanager
def lost_in_a_restore():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def sync(layout):
    Agent(layout).sync()
    assert with_status(Host.objects.all()).get().status == "current"
    return state.load(layout).bundle()


def test_the_agent_follows_a_move_and_a_key_rotation_and_leaves(laptop, settings, tmp_path):
    sync(laptop)
    settings.KEYS_DIR = shutil.copytree(settings.KEYS_DIR, tmp_path / "keys")
    group = create_group(CLI, "lab")
    move(CLI, Host.objects.get(), group)
    pinned = state.load(laptop).key
    rotate_signing_key(CLI)
    assert sync(laptop).group == str(group.uid)
    assert state.load(laptop).key != pinned
    enrollment.uninstall(laptop)
    assert not Host.objects.active().exists()


def test_a_restored_server_overtakes_the_serial_and_revokes_again(laptop, admin, api):
    release = approve(admin, make_release("miner")).release
    with lost_in_a_restore():
        revoke(admin, release, "Mines coins.")
        before = sync(laptop)
    after = sync(laptop)
    assert after.serial > before.serial and after.revoked == {release.digest: "miner"}
    assert AuditEvent.objects.filter(action="revocation.recover").count() == 1
    (notice,) = api(admin).get("/api/v1/lost-revocations/").json()["results"]
    assert (notice["plugin"], notice["revoked_again"]) == ("miner", True)
    assert api(admin).post(f"/api/v1/lost-revocations/{notice['id']}/dismiss/").json()["dismissed_at"]


def test_a_revocation_is_recovered_even_if_the_restored_server_published_first(laptop, admin):
    release = approve(admin, make_release("miner")).release
    with lost_in_a_restore():
        revoke(admin, release, "Mines coins.")
        sync(laptop)
    approve(admin, make_release("notes"))
    assert sync(laptop).revoked == {release.digest: "miner"}


def test_a_release_that_the_backup_lacked_is_revoked_when_it_is_found_again(laptop, admin):
    with lost_in_a_restore():
        revoke(admin, approve(admin, make_release("miner")).release, "Mines coins.")
        sync(laptop)
    sync(laptop)
    assert LostRevocation.objects.get().plugin == "miner"
    assert make_release("miner").revocations.exists()


def test_a_host_cannot_make_up_a_serial_or_a_revocation(admin):
    release, host = approve(admin, make_release("notes")).release, FakeHost()
    real = host.bundle()
    forged, texts = split(replace(real, serial=2**62, revoked={release.digest: "notes"}))
    ours = json.dumps(json.loads(host.poll().content) | {"payload": json.dumps(vars(forged))}).encode()
    for signed in (ours, sign(forged, Ed25519PrivateKey.generate())):
        assert host.post("evidence", attach(signed, texts)).json()["accepted"] is False
    every_part = Part.objects.values_list("text", flat=True)
    assert host.post("evidence", attach(host.poll().content, every_part)).json()["accepted"]
    assert host.bundle() == real and not LostRevocation.objects.exists()
