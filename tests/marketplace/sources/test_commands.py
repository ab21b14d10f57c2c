import os
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from django.core.management import call_command

from governance.errors import Refused
from marketplace.management.commands.demo import examples_folder
from marketplace.models import Release, Review, ScanRun, Source
from tests.marketplace.repos import Repo, catalog_file, mod_files
from tests.marketplace.sources.scanning import plugin_names, zipped


@pytest.mark.parametrize("state", ScanRun.State.values)
def test_only_a_finished_run_says_that_nothing_changed(state):
    assert ScanRun(state=state).summary == ("nothing changed" if state == "finished" else "no results")


def test_source_add_takes_a_relative_path_and_is_safe_to_repeat(repo, monkeypatch, capsys):
    monkeypatch.chdir(repo.path.parent)
    call_command("source", "add", "notes")
    call_command("source", "add", f"file://{repo.path}")
    call_command("source", "list")
    shown = capsys.readouterr()
    assert "1 new" in shown.out and "nothing changed" in shown.out and "Checked 1 of 1" in shown.err
    assert Source.objects.get().url == str(repo.path)


def test_adding_a_source_again_takes_the_token_in_its_address(repo, forge):
    for token in ("first", "second"):
        forge.login = f"me:{token}"
        call_command("source", "add", forge.url.replace("//", f"//me:{token}@") + "/notes.git")
    assert Source.objects.get().status == "ok"


def test_an_entry_on_loopback_is_refused_with_the_command_that_allows_it(repo, forge, tmp_path, capsys):
    entry = {"name": "notes", "source": {"source": "url", "url": f"{forge.url}/notes.git"}}
    market = Repo(tmp_path / "my market", catalog_file(entry))
    with pytest.raises(Refused, match="No entry of the marketplace could be read"):
        call_command("source", "add", market.path.as_uri())
    assert forge.requests == []
    call_command(*capsys.readouterr().out.partition("run: modgate ")[2].splitlines()[0].split())
    call_command("source", "scan")
    assert plugin_names() == ["notes"]
    with pytest.raises(Refused, match="does not appear to be an IPv4 or IPv6 network"):
        call_command("source", "allow", "localhost")


def test_source_add_takes_a_zip(tmp_path):
    (tmp_path / "mod.zip").write_bytes(zipped(mod_files("notes")).read())
    call_command("source", "add", str(tmp_path / "mod.zip"))
    assert plugin_names() == ["notes"]


def test_source_add_fails_with_the_cause_and_scan_only_when_strict(tmp_path):
    with pytest.raises(Refused, match="is not a folder"):
        call_command("source", "add", str(tmp_path / "missing"))
    with pytest.raises(Refused, match="No plugin was found"):
        call_command("source", "add", str(Repo(tmp_path / "plain", {"README.md": "Hello"}).path))
    call_command("source", "scan")
    with pytest.raises(Refused, match="1 failed"):
        call_command("source", "scan", "--strict")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_source_import_reads_a_file_from_any_editor(repo, forge, tmp_path, encoding):
    (tmp_path / "list.txt").write_text(f"{forge.url}/notes.git\n", encoding, newline="\r\n")
    call_command("source", "import", str(tmp_path / "list.txt"))
    assert plugin_names() == ["notes"]


def test_scanned_text_cannot_drive_the_terminal(tmp_path, capsys):
    repo = Repo(tmp_path / "r", catalog_file({"name": "a\x1b[2J", "source": "./missing"}) | mod_files("b", under="b"))
    call_command("source", "add", str(repo.path))
    assert "a\\x1b[2J" in capsys.readouterr().out


def test_the_demo_leaves_one_approval_and_its_widening_update_however_often_it_runs(settings, tmp_path):
    settings.DATA_DIR = tmp_path
    for _ in range(2):
        call_command("demo")
    reviews = Review.objects.filter(plugin__name="turn-timer").order_by("id")
    assert [(review.state, review.widens) for review in reviews] == [("approved", False), ("pending", True)]
    assert plugin_names() == sorted(folder.name for folder in (examples_folder() / "mods").iterdir())
    assert set(Release.objects.values_list("status", "history_intact")) == {("ok", True)}
    assert len(set(Release.objects.values_list("reach"))) >= 4


def test_a_scan_killed_outright_loses_nothing(repo, forge, tmp_path):
    modgate = [Path(sys.executable).with_name("modgate"), "source"]
    env = {**os.environ, "MODGATE_DATA_DIR": str(tmp_path / "data")}
    fetching, killed = threading.Event(), threading.Event()
    forge.pages["/notes.git/git-upload-pack"] = lambda handler: (fetching.set(), killed.wait(), handler.answer(500))
    with subprocess.Popen([*modgate, "add", f"{forge.url}/notes.git"], env=env) as first:
        assert fetching.wait(120)
        first.send_signal(signal.SIGKILL)
    killed.set()
    forge.pages.clear()
    assert "1 new" in subprocess.run([*modgate, "scan"], env=env, capture_output=True, text=True, check=True).stdout
    with closing(sqlite3.connect(next((tmp_path / "data").glob("*.sqlite3")))) as database:
        assert database.execute("SELECT state FROM marketplace_review").fetchall() == [("pending",)]
