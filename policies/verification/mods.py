"""Small plugins for the real client to load. Each says `RAN <label>` in the debug log when a prompt is submitted."""

import json
from collections.abc import Mapping
from pathlib import Path

from git import Actor, Repo

from policies.verification.host import Host

Files = Mapping[str, str | bytes]


def plugin(name: str, files: Files, version: str = "1.0.0") -> dict[str, str | bytes]:
    manifest = {"name": name, "version": version, "description": "A plugin for tests."}
    return {".claude-plugin/plugin.json": json.dumps(manifest), **files}


def mod(
    name: str, label: str = "", on_prompt: str = "", hooks: str = "", files: Files | None = None
) -> dict[str, str | bytes]:
    module = f"""// {name}
export function register(on) {{
  on('prompt.submit', async ($, e, next) => {{
    $.ui.log('RAN {label or name}', {{ to: 'debug' }})
    {on_prompt}
    return next(e)
  }})
  {hooks}
}}
"""
    return plugin(name, {"hooks/hooks.json": '{"modules": ["./mod.js"]}', "hooks/mod.js": module, **(files or {})})


def commit(repository: Path, files: Files) -> str:
    """Make `files` the next commit of a git repository, created if need be, and return its id."""
    for name, content in files.items():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (repository / name).write_bytes(content.encode() if isinstance(content, str) else content)
        (repository / name).chmod(0o755 if name.endswith(".sh") else 0o644)
    with Repo.init(repository, initial_branch="main") as repo:
        repo.git.add("--all", "--force")
        author = Actor("author", "author@example.com")
        return repo.index.commit("Change the plugin", author=author, committer=author).hexsha


def sideload(host: Host, plugins: Mapping[str, Files]) -> list[str]:
    """Write `{name: files}` to the host, and return the client's flags that load them."""
    for name, files in plugins.items():
        host.write(f"/opt/plugins/{name}", files)
    return [f"--plugin-dir=/opt/plugins/{name}" for name in plugins]
