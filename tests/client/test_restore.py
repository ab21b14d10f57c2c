"""What the client runs on a host that holds back after a restore."""

from contextlib import closing

import pytest

from policies.verification.mods import mod
from policies.verification.session import OpenSession, prompt
from policies.verification.waiting import wait_for
from tests.client.server import install, sync

pytestmark = pytest.mark.client


def test_a_lost_block_holds_and_a_new_revocation_reaches_an_open_session(server, client_host, user):
    names = ["blocked-later", "kept", "revoked-later"]
    *_, doomed = (server.release(name, mod(name)) for name in names)
    group = server.group()
    server.enroll(client_host, group)
    install(user, *names)
    server.cli("backup", "before-the-block.zip")
    server.publish(group, blocked=["blocked-later"])
    sync(client_host)
    server.stop()
    server.cli("restore", "before-the-block.zip", "--replace")
    server.serve()
    sync(client_host)

    with closing(OpenSession(user)) as session:
        assert sorted(session.prompt().ran) == ["kept", "revoked-later"]
        server.revoke(doomed)
        sync(client_host)
        wait_for(lambda: session.prompt().ran == ["kept"], 20, "the revoked mod to stop")

    server.api("restore-differences/accept/", {"ids": [row["id"] for row in server.find("restore-differences/")]})
    sync(client_host)
    assert sorted(prompt(user).ran) == ["blocked-later", "kept"]
