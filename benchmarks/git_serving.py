"""Authenticated git polls and clones, beside nginx + fcgiwrap + `git http-backend`. Needs nginx, fcgiwrap and wrk.

Modgate (one web process, SQLite) holds a catalog of approved plugins of about 50 kB each. The peer serves clones of the
very same repositories, repacked, behind Basic authentication with nginx's cheapest password scheme. wrk replays the
protocol v2 requests that git sends (two for a poll, three for a clone, then a new connection), taking turns among the
tokens of many enrolled hosts. So the rates are the servers'; real git is timed too, but spends most of its time itself.

The last figures follow one more approval: how long it takes, bundles included, and the bytes that real git then
downloads to update that plugin, counted on the wire, beside a marketplace that holds all its plugins in one repository.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from base64 import b64encode
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.servers import REPLAY, counting_relay, start
from benchmarks.throwaway import throwaway_installation
from policies.verification.service import free_port
from tests.marketplace.forge import GIT_ENV

NGINX = """
daemon off; pid {folder}/nginx.pid; error_log {folder}/nginx.log; worker_processes auto; {user}
events {{}}
http {{
  access_log off;
  client_body_temp_path {folder}/body; fastcgi_temp_path {folder}/fastcgi; proxy_temp_path {folder}/proxy;
  uwsgi_temp_path {folder}/uwsgi; scgi_temp_path {folder}/scgi;
  server {{
    listen 127.0.0.1:{port};
    auth_basic git; auth_basic_user_file {folder}/passwords;
    location / {{
      fastcgi_pass unix:{folder}/cgi.sock;
      fastcgi_param SCRIPT_FILENAME {backend}; fastcgi_param GIT_PROJECT_ROOT {folder}/repositories;
      fastcgi_param GIT_HTTP_EXPORT_ALL 1; fastcgi_param GIT_PROTOCOL $http_git_protocol;
      fastcgi_param PATH_INFO $uri; fastcgi_param QUERY_STRING $query_string;
      fastcgi_param REQUEST_METHOD $request_method; fastcgi_param CONTENT_TYPE $content_type;
      fastcgi_param CONTENT_LENGTH $content_length;
    }}
  }}
}}
"""


def git(*arguments, authorization=""):
    options = ["-c", f"http.extraHeader=Authorization: {authorization}", "-c", "user.name=a", "-c", "user.email=a@b.c"]
    command = ["git", *options, *map(str, arguments)]
    return subprocess.run(command, env=GIT_ENV, check=True, capture_output=True, text=True).stdout


def plugin_files(name, version):
    from tests.marketplace.repos import mod_files

    chance = random.Random(name)
    words = [chance.randbytes(4).hex() for _ in range(3000)]
    notes = {f"docs/{number}.txt": " ".join(chance.choices(words, k=1100)) for number in range(5)}
    return mod_files(name, version) | notes


def fill_catalog(names, hosts):
    """Approve a release of each name, enrol the hosts, and return their git tokens."""
    from governance.audit.log import CLI
    from marketplace.catalog.changes import changing_catalogs
    from marketplace.decisions.approval import approve
    from policies.fleet import enrollment
    from tests.marketplace.repos import make_release

    with changing_catalogs():
        for name in names:
            approve(CLI, make_release(name, plugin_files(name, "1.0.0")))
    _, secret = enrollment.issue_token(CLI, quota=hosts)
    return {f"host{number}": enrollment.enroll(secret, f"host{number}").git_token for number in range(hosts)}


def start_peer(stack, folder, tokens):
    port = free_port()
    (folder / "passwords").write_text("".join(f"{host}:{{PLAIN}}{token}\n" for host, token in tokens.items()))
    backend = Path(git("--exec-path").strip(), "git-http-backend")
    user = "user root;" if os.getuid() == 0 else ""
    (folder / "nginx.conf").write_text(NGINX.format(folder=folder, port=port, backend=backend, user=user))
    start(stack, ["fcgiwrap", "-c", 2 * os.cpu_count(), "-s", f"unix:{folder}/cgi.sock"])
    start(stack, ["nginx", "-c", folder / "nginx.conf", "-e", folder / "nginx.log"], port)
    return port


def command_body(command, *arguments):
    def packets(*lines):
        return "".join(f"{len(line) + 5:04x}{line}\n" for line in lines)

    return f"{packets(f'command={command}', 'object-format=sha1')}0001{packets(*arguments)}0000"


def conversation(path, commit=None):
    """What git sends to poll a repository, or with a commit, to clone it: a path, a body and what must come back."""
    prefixes = [f"ref-prefix {prefix}" for prefix in ("HEAD", "refs/heads/", "refs/tags/")]
    steps = [
        (f"{path}/info/refs?service=git-upload-pack", "", b"version 2"),
        (f"{path}/git-upload-pack", command_body("ls-refs", "peel", "symrefs", *prefixes), b"HEAD"),
    ]
    fetch = command_body("fetch", "thin-pack", "no-progress", "ofs-delta", "deepen 1", f"want {commit}", "done")
    return [*steps, (f"{path}/git-upload-pack", fetch, b"PACK")] if commit else steps


def rate(port, steps, authorizations, seconds, folder):
    """Whole conversations per second."""
    headers = {"Git-Protocol": "version=2", "Content-Type": "application/x-git-upload-pack-request"}
    for path, body, expected in steps:
        url, sent = f"http://127.0.0.1:{port}{path}", headers | {"Authorization": authorizations[0]}
        with urllib.request.urlopen(urllib.request.Request(url, body.encode() or None, sent)) as response:
            assert expected in response.read()
    requests = []
    for authorization in authorizations:
        for step in steps:
            path, body, _ = step
            sent = headers | {"Host": "127.0.0.1", "Authorization": authorization, "Content-Length": len(body)}
            sent["Connection"] = "close" if step is steps[-1] else "keep-alive"
            lines = "".join(f"{name}: {value}\r\n" for name, value in sent.items())
            requests.append(json.dumps(f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\n{lines}\r\n{body}"))
    (folder / "replay.lua").write_text(REPLAY.format(",".join(requests)))
    command = [
        "wrk",
        "-t1",
        "-c16",
        f"-d{seconds}s",
        "--timeout=30s",
        f"-s{folder}/replay.lua",
        f"http://127.0.0.1:{port}",
    ]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "Non-2xx" not in output, output
    return float(re.search(r"Requests/sec:\s+([\d.]+)", output)[1]) / len(steps)


def milliseconds(action):
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def downloaded(port, paths, authorization, folder):
    """Bytes from the server as git polls the first repository and clones each, which is how the client updates."""
    with counting_relay(port) as (relayed, received):
        base = f"http://127.0.0.1:{relayed}"
        git("ls-remote", base + paths[0], "HEAD", authorization=authorization)
        for path in paths:
            git("clone", "--depth=1", base + path, tempfile.mkdtemp(dir=folder), authorization=authorization)
    return sum(received)


def single_repository(folder, versions):
    work = folder / "single"
    entries = [{"name": name, "source": f"./plugins/{name}"} for name in versions]
    files = {".claude-plugin/marketplace.json": json.dumps({"name": "single", "plugins": entries}, indent=2)}
    for name, version in versions.items():
        files |= {f"plugins/{name}/{path}": text for path, text in plugin_files(name, version).items()}
    for path, text in files.items():
        (work / path).parent.mkdir(parents=True, exist_ok=True)
        (work / path).write_text(text)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Update"], ["gc"]):
        git("-C", work, *arguments)
    git("clone", "--bare", work, folder / "repositories/single.git")


def run(stack, folder, options):
    from governance import site
    from governance.accounts.models import User
    from governance.accounts.tokens import issue
    from governance.audit.log import CLI
    from marketplace.decisions.approval import approve
    from marketplace.models import Release
    from tests.marketplace.repos import make_release

    ours = free_port()
    site.listen_at("127.0.0.1", ours)
    names = [f"plugin-{number:05}" for number in range(options.plugins)]
    tokens = fill_catalog(names, options.hosts)
    developer = User.objects.create_user("developer", role="developer")
    _, tokens["developer"] = issue(CLI, developer, name="git", role="developer")
    *logins, person = (f"Basic {b64encode(f'{user}:{token}'.encode()).decode()}" for user, token in tokens.items())
    start(stack, [sys.executable, "-m", "governance", "web", "--port", ours], ours)
    peer = start_peer(stack, folder, tokens)

    catalog = "/git/approved.git"
    plugin = f"/git/approved/{names[0]}/{Release.objects.get(plugin__name=names[0]).digest}.git"
    commits = {}
    for path in (catalog, plugin):
        copy = f"{folder}/repositories{path}"
        git("clone", "--bare", f"http://127.0.0.1:{ours}{path}", copy, authorization=logins[0])
        git("-C", copy, "repack", "-adb")
        commits[path] = git("-C", copy, "rev-parse", "HEAD").strip()

    print(f"{options.plugins} plugins, {options.hosts} hosts' tokens. Modgate, then nginx + fcgiwrap + http-backend:")
    cases = {
        "Polls of the catalog": (conversation(catalog), logins),
        "Polls with a person's token": (conversation(catalog), [person]),
        "Clones of the catalog": (conversation(catalog, commits[catalog]), logins),
        "Clones of a plugin": (conversation(plugin, commits[plugin]), logins),
    }
    for label, (steps, callers) in cases.items():
        fast, slow = (rate(port, steps, callers, options.seconds, folder) for port in (ours, peer))
        print(f"  {label}: {fast:,.0f}/s and {slow:,.0f}/s ({fast / slow:.1f}x)")

    def clone(port):
        url, target = f"http://127.0.0.1:{port}{plugin}", tempfile.mkdtemp(dir=folder)
        return milliseconds(lambda: git("clone", "--depth=1", url, target, authorization=logins[0]))

    fast, slow = map(median, zip(*((clone(ours), clone(peer)) for _ in range(15)), strict=True))
    print(f"  One `git clone` of a plugin, whole process: {fast:.0f} ms and {slow:.0f} ms ({slow / fast:.1f}x)")

    update = make_release(names[0], plugin_files(names[0], "1.0.1"))
    print(f"One approval, with its bundles: {milliseconds(lambda: approve(CLI, update)):.0f} ms")
    thin = downloaded(ours, [catalog, f"/git/approved/{names[0]}/{update.digest}.git"], logins[0], folder)
    single_repository(folder, dict.fromkeys(names, "1.0.0") | {names[0]: "1.0.1"})
    whole = downloaded(peer, ["/single.git"], logins[0], folder)
    print(f"Downloaded after it: {thin:,} bytes, and {whole:,} from a single repository ({whole / thin:.0f}x)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plugins", type=int, default=200)
    parser.add_argument("--hosts", type=int, default=100)
    parser.add_argument("--seconds", type=int, default=4, help="for each rate")
    options = parser.parse_args()
    if missing := [program for program in ("nginx", "fcgiwrap", "wrk") if not shutil.which(program)]:
        sys.exit(f"Install {' and '.join(missing)} first.")
    with throwaway_installation() as folder, ExitStack() as stack:
        run(stack, folder, options)


if __name__ == "__main__":
    main()
