import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from governance.audit.log import CLI
from marketplace.models import Outcome, ScanRun, Source
from marketplace.sources import registry, report, runs
from tests.marketplace.repos import make_release, mod_files
from tests.marketplace.sources.scanning import plugin_names, zipped

HTMX = {"HX-Request": "true"}


def test_adding_a_source_leads_to_live_progress_and_then_the_report(console, admin, repo, forge, run_jobs):
    browser = console(admin)
    page = browser.post("/sources/add/", {"url": f"{forge.url}/notes.git", "enabled": "on"}, follow=True)
    run = ScanRun.objects.get()
    assert f'hx-get="/scans/{run.pk}/progress/"' in page.text
    assert "Waiting for a worker" in browser.get(f"/scans/{run.pk}/progress/", headers=HTMX).text
    run_jobs()
    assert browser.get(f"/scans/{run.pk}/progress/", headers=HTMX)["HX-Refresh"] == "true"
    assert "Version 1.0.0" in browser.get(run.get_absolute_url()).text
    assert b'"new","notes"' in browser.get(f"{run.get_absolute_url()}?export=csv").getvalue()


def test_editing_keeps_the_secret_unless_told_to_forget_it(console, admin):
    source = registry.add_source(CLI, "https://git.example.com/a", secret="token")
    for extra, kept in [({"ref": "v2"}, True), ({"forget_secret": "on"}, False)]:
        assert console(admin).post(f"/sources/{source.pk}/edit/", {"url": source.url, **extra}).status_code == 302
        assert Source.objects.get().has_credentials is kept


def test_an_import_shows_its_bad_lines_and_keeps_its_good_ones(console, admin):
    page = console(admin).post("/sources/import/", {"text": "https://git.example.com/a\r\nnonsense"})
    assert "Line 2:" in page.text
    assert Source.objects.count() == 1


def test_a_zip_is_uploaded_and_a_webhook_secret_is_shown_once(console, admin):
    console(admin).post("/sources/upload/", {"file": zipped(mod_files("notes"))})
    assert plugin_names() == ["notes"]
    source = registry.add_source(CLI, "https://git.example.com/a")
    assert "whsec_" in console(admin).post(f"/sources/{source.pk}/webhook/").text
    assert "whsec_" not in console(admin).get(source.get_absolute_url()).text


def test_text_from_a_source_stays_text(console, admin):
    source = registry.add_source(CLI, "https://git.example.com/<script>")
    run = runs.create_run(CLI, [source])
    report.note(run, Outcome.FAILED, source, "<script>\0", plugin="<script>")
    for path in ("/sources/", source.get_absolute_url(), run.get_absolute_url()):
        page = console(admin).get(path).text
        assert "&lt;script&gt;" in page and "<script>" not in page


@pytest.mark.parametrize(
    "path",
    [
        *("/sources/", "/sources/?export=csv", "/sources/{source}/", "/scans/", "/scans/{run}/"),
        *(
            "/api/v1/sources/",
            "/api/v1/scan-runs/",
            "/api/v1/scan-runs/{run}/events/",
            "/api/v1/search/?text=RAN&kind=call",
        ),
    ],
)
def test_a_longer_list_takes_no_more_queries(console, api, admin, path):
    client = api(admin) if path.startswith("/api") else console(admin)
    source, run = registry.add_source(CLI, "https://git.example.com/a"), runs.create_run(CLI, None)
    path, counts = path.format(source=source.pk, run=run.pk), []
    for names in ("a", "bcd"):
        for name in names:
            report.note(run, Outcome.NEW, source, "New", make_release(f"own-{name}", source=source))
            runs.create_run(CLI, [make_release(f"other-{name}").source])
        client.get(path)
        with CaptureQueriesContext(connection) as queries:
            response = client.get(path)
            assert response.status_code == 200 and response.getvalue()
        counts.append(len(queries))
    assert counts[0] == counts[1]
