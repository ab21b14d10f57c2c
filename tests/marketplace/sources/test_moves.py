from governance.audit.log import CLI
from marketplace.decisions import approval
from marketplace.models import Plugin
from marketplace.requests.answers import request_plugin
from marketplace.sources import registry
from tests.marketplace.sources.scanning import add, scan


def test_a_request_is_answered_when_a_source_moves_to_its_address(repo, forge, developer):
    source = add(repo.path)
    approval.approve(CLI, Plugin.objects.get().latest)
    request = request_plugin(developer, f"{forge.url}/notes.git")
    assert request.state == "open"
    registry.edit_source(CLI, source, url=f"{forge.url}/notes.git")
    scan(source)
    request.refresh_from_db()
    assert request.state == "approved"
