import csv
from datetime import timedelta

import pytest
from django.utils import timezone

from governance.audit.log import record
from governance.console.labels import when


def exported(browser, query):
    return list(csv.reader(browser.get(f"/audit/?export=csv&{query}").getvalue().decode().splitlines(keepends=True)))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\uff1d1"])
def test_a_formula_is_exported_as_text(console, auditor, text):
    record(text, "test.step")
    header, row = exported(console(auditor), "action=test")
    assert row[header.index("Actor")] == f"'{text}"


def test_an_export_holds_every_page_filtered_and_sorted(console, auditor):
    for n in range(60):
        record(f"actor-{n:02}", "test.step")
    record("other", "other.step")
    browser = console(auditor)
    header, *rows = exported(browser, "action=test&sort=actor&page=2")
    assert [row[header.index("Actor")] for row in rows] == [f"actor-{n:02}" for n in range(60)]
    assert "51\u201360 of 60" in browser.get("/audit/?action=test&page=999").text


def test_a_bad_filter_is_named_and_matches_nothing(console, auditor):
    record("someone", "test.step")
    page = console(auditor).get("/audit/?since=soon").text
    assert "Enter a valid date" in page and "test.step" not in page


@pytest.mark.parametrize("url", ["/audit/?since=soon&export=csv", "/audit/export/?since=soon"])
def test_a_bad_filter_exports_neither_nothing_nor_everything(console, auditor, url):
    response = console(auditor).get(url, follow=True)
    assert "Content-Disposition" not in response and "valid" in response.text


@pytest.mark.parametrize(
    ("offset", "words"),
    [(timedelta(days=90), "in 90 days"), (timedelta(hours=-51), "2 days ago"), (timedelta(hours=30), "1 day from now")],
)
def test_a_time_reads_at_a_glance(offset, words):
    assert f">{words}<" in when(timezone.now() + offset).replace("\xa0", " ")
