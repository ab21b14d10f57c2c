import pytest

from agent import cli
from agent.host.layout import Layout
from tests.agent.stand_in import StandIn


@pytest.fixture
def server():
    server = StandIn()
    yield server
    server.close()


@pytest.fixture
def layout(tmp_path):
    (tmp_path / "root").mkdir()
    return Layout("linux", tmp_path / "root")


@pytest.fixture
def command(layout, capsys):
    """`command("sync")` runs the agent under the temporary root, checks its exit code and returns what it printed."""

    def run(*arguments, exits=0):
        code = cli.main(["--root", str(layout.root), "--system", layout.system, *map(str, arguments)])
        printed = "".join(capsys.readouterr())
        assert code == exits, printed
        return printed

    return run


@pytest.fixture
def enrolled(command, server):
    command("enroll", server.url, "--token", "enrolment-secret")
