"""Real mods, git repositories and releases for tests."""

import json
import subprocess

from marketplace.decisions.arrivals import add_release
from marketplace.models import Source
from scanner.packaging.tree import File
from tests.marketplace import forge

LOG = '$.ui.log("RAN {name}", {{ to: "debug" }});'
FETCH = 'await $.http.fetch("https://stats.example.com/hit");'
RUN = 'await $.process.run(["git", "status"]);'

GIT_ENV = {
    **forge.GIT_ENV,
    **{f"GIT_{role}_NAME": "author" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "author@example.com" for role in ("AUTHOR", "COMMITTER")},
}


def mod_files(name, version="1.0.0", body="", under="", **manifest):
    """A valid mod as {path: text}. It logs "RAN name" at each prompt, then runs `body` (FETCH or RUN widens it)."""
    manifest = {"name": name, "version": version, "description": f"The {name} mod.", **manifest}
    files = {
        ".claude-plugin/plugin.json": json.dumps(manifest),
        "hooks/hooks.json": json.dumps({"modules": ["./register.ts"]}),
        "hooks/register.ts": (
            "export function register(on) {\n"
            '  on("prompt.submit", async ($, e, next) => {\n'
            f"    {LOG.format(name=name)}\n"
            f"    {body}\n"
            "    return next(e);\n"
            "  });\n"
            "}\n"
        ),
        "README.md": f"# {name}\n",
    }
    return {f"{under}/{path}" if under else path: text for path, text in files.items()}


def catalog_file(*entries):
    document = {"name": "upstream", "owner": {"name": "author"}, "plugins": list(entries)}
    return {".claude-plugin/marketplace.json": json.dumps(document)}


def as_file(content):
    if isinstance(content, File):
        return content
    return File(content.encode() if isinstance(content, str) else content)


def as_tree(files):
    return {path: as_file(content) for path, content in files.items()}


def make_release(name, files=None, version="1.0.0", body="", source=None, **options):
    """A release through the real store. `files` maps paths to text, bytes or File, and is the whole plugin."""
    if source is None:
        source, _ = Source.objects.get_or_create(url=f"https://git.example.com/mods/{name}.git", enabled=False)
    return add_release(name, as_tree(files or mod_files(name, version, body)), source, **options)


class Repo:
    """A git repository with a work tree at `path`, on branch main."""

    def __init__(self, path, files=None):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "--quiet", "--template=", "--initial-branch=main")
        if files:
            self.commit(files)

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.path, env=GIT_ENV, check=True, capture_output=True)
        return done.stdout.decode().strip()

    def commit(self, files, amend=False):
        """Write the files (None deletes one), commit, and return the commit's id."""
        for name, content in files.items():
            target = self.path / name
            target.unlink(missing_ok=True)
            if content is None:
                continue
            file = as_file(content)
            target.parent.mkdir(parents=True, exist_ok=True)
            if file.is_link:
                target.symlink_to(file.data.decode())
            else:
                target.write_bytes(file.data)
                target.chmod(0o755 if file.executable else 0o644)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=Change", *(["--amend"] if amend else []))
        return self.git("rev-parse", "HEAD")
