import pytest

from policies.verification.service import IsolatedService


@pytest.fixture(scope="package")
def server(client_network, tmp_path_factory):
    """Tests share it, so each names its own plugins and leaves the default group's policy alone."""
    with IsolatedService(client_network, tmp_path_factory.mktemp("server")) as server:
        server.serve()
        yield server


@pytest.fixture
def user(client_host):
    """Someone on the host who is not root."""
    return client_host.account("user")
