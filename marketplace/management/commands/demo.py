import shutil
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand

import marketplace
from marketplace.decisions import approval
from marketplace.models import Release, Source, State
from marketplace.sources import registry, runs
from marketplace.sources.fetch.process import Sandbox

ACTOR = "(demo)"
APPROVED = "turn-timer"
DATE = "2026-01-01T00:00:00Z"


def examples_folder() -> Path:
    package = Path(marketplace.__file__).parent
    return package / "examples" if (package / "examples").is_dir() else package.parent / "examples"


class Command(BaseCommand):
    help = "Put the example mods up for review. Safe to repeat."
    requires_system_checks = ()

    def handle(self, **_: Any) -> None:
        self.folder = Path(settings.DATA_DIR).resolve() / "example-mods"
        source = Source.objects.filter(url=str(self.folder)).first()
        if source and (source.removed_at or source.releases.filter(plugin__name=APPROVED).count() > 1):
            return

        shutil.rmtree(self.folder, ignore_errors=True)
        self.git = Sandbox(self.folder / ".git")
        self.git.create("sha1")
        self.commit("mods", "Add the example mods")
        source = source or registry.add_source(ACTOR, self.folder)
        runs.scan_now(ACTOR, [source])
        first = Release.objects.filter(source=source, plugin__name=APPROVED, reviews__state=State.PENDING).first()
        if first:
            approval.approve(ACTOR, first, reason="It only writes to the status line.")
        self.commit("updates", "Add a leaderboard to turn-timer")
        runs.scan_now(ACTOR, [source])
        self.stdout.write(f"Added {source.plugins.count()} example mods. An update of {APPROVED} waits for review.")

    def commit(self, part: str, message: str) -> None:
        shutil.copytree(examples_folder() / part, self.folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        self.git.config |= {"user.name": "Modgate", "user.email": "modgate@example.com"}
        # A fixed date gives the same commits each time, so a demo that was cut short resumes with its history whole.
        self.git.env |= {"GIT_WORK_TREE": str(self.folder), "GIT_AUTHOR_DATE": DATE, "GIT_COMMITTER_DATE": DATE}
        self.git.run("-C", str(self.folder), "add", "--all")
        self.git.run("-C", str(self.folder), "commit", "--message", message)
