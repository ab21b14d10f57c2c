"""A cold scan and an unchanged night, beside `git clone --depth 1` and `claude plugin validate` for each repository.

Both sides fetch the same generated repositories from the same smart-HTTP server on loopback, the same number at a
time. Each repository has three commits and one of the example mods, under a name and with bytes of its own. Modgate's
time is the whole of `modgate source scan` on SQLite: start-up, fetching, scanning, storing and opening the reviews. The
peer keeps no state, so it does the same work every night. It needs root and the client (tests/client/install-client).

With --scale, Modgate runs alone on a quarter, a half and all of 10,000 plugins in 3,500 repositories, each on a new
database. Memory is the peak resident size of the process that scans.
"""

import argparse
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from policies.verification.host import Network
from tests.client.pinned import missing_prerequisite, new_host
from tests.marketplace.forge import GIT_ENV

EXAMPLES = [
    (folder.name, {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()})
    for folder in sorted((Path(__file__).parent.parent / "examples/mods").iterdir())
]
MODGATE = Path(sys.executable).with_name("modgate")
REGISTER = "from marketplace.sources.registry import import_sources as add; add('benchmark', open(0).read())"
PEER = 'git clone --quiet --depth 1 "$0" "${0##*/}" && claude plugin validate "${0##*/}" >/dev/null'


def make_repository(folder, numbers):
    """One mod at the root, or several in a monorepo."""
    files = {}
    for number in numbers:
        example, texts = EXAMPLES[number % len(EXAMPLES)]
        name = f"{example}-{number}"
        for path, text in texts.items():
            own = f"// {name}\n" if path.endswith((".ts", ".tsx")) else ""
            files[f"mods/{name}/{path}" if len(numbers) > 1 else path] = own + text.replace(example, name)
    stream = ""
    for changes in ({"NOTES.md": "One\n"}, files, {"NOTES.md": "Two\n"}):
        stream += "commit refs/heads/main\ncommitter author <author@example.com> 0 +0000\ndata 0\n"
        stream += "".join(f"M 644 inline {path}\ndata {len(text.encode())}\n{text}\n" for path, text in changes.items())
    git = partial(subprocess.run, env=GIT_ENV, check=True)
    git(["git", "init", "--quiet", "--bare", "--template=", "--initial-branch=main", folder])
    git(["git", "-C", folder, "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet"], input=stream.encode())


def make_corpus(root, repositories, plugins):
    groups = [range(index, plugins, repositories) for index in range(repositories)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(make_repository, (root / str(index) for index in range(repositories)), groups))
    return [len(group) for group in groups]


@contextmanager
def serving(root, start):
    command = [sys.executable, "-m", "tests.marketplace.forge", root]
    with start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip()


def measure(data, urls, plugins, jobs, start):
    """Seconds for a cold scan and for an unchanged one, and the peak memory in MB."""
    env = {"PATH": os.environ["PATH"], "MODGATE_DATA_DIR": str(data)}
    quietly = partial(subprocess.run, env=env, check=True, stdout=subprocess.DEVNULL, text=True)
    quietly([MODGATE, "source", "list"])
    quietly([MODGATE, "shell", "-c", REGISTER], input="\n".join(urls))
    seconds, peak = [], 0
    for _ in range(2):
        began = time.perf_counter()
        command = [MODGATE, "source", "scan", "--strict", f"--jobs={jobs}"]
        scan = start(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, scan.returncode, usage = os.wait4(scan.pid, 0)
        seconds.append(time.perf_counter() - began)
        peak = max(peak, usage.ru_maxrss / 1024)
        assert scan.returncode == 0, "the scan failed"
    with closing(sqlite3.connect(next(data.glob("*.sqlite3")))) as database:
        (stored,) = database.execute("SELECT count(*) FROM marketplace_release WHERE status = 'ok'").fetchone()
    assert stored == plugins, f"{stored} of {plugins} plugins were read in full"
    return *seconds, peak


def compare(folder, count, jobs):
    if reason := missing_prerequisite():
        sys.exit(reason)
    make_corpus(folder / "corpus", count, count)
    with ExitStack() as stack:
        network = stack.enter_context(closing(Network()))
        start = partial(network.call, subprocess.Popen)
        server = stack.enter_context(serving(folder / "corpus", start))
        urls = [f"{server}/{index}.git" for index in range(count)]
        cold, unchanged, _ = measure(folder / "data", urls, count, jobs, start)

        host = stack.enter_context(closing(new_host(network, folder / "host")))
        (folder / "urls").write_text("\n".join(urls))
        host.root.run("claude", "--version")  # so that its program is in the page cache
        began = time.perf_counter()
        host.root.run("xargs", "-a", str(folder / "urls"), "-n1", f"-P{jobs}", "sh", "-c", PEER, timeout=None)
        peer = time.perf_counter() - began
    print(f"{count} repositories, {jobs} at a time")
    print(f"clone and validate  {peer:6.1f} s")
    print(f"cold scan           {cold:6.1f} s  {peer / cold:5.1f}x (target 4x)")
    print(f"unchanged night     {unchanged:6.1f} s  {peer / unchanged:5.1f}x (target 25x)")


def scale(folder, repositories, plugins, jobs):
    sizes = make_corpus(folder / "corpus", repositories, plugins)
    print("repositories  plugins  cold s  ms/plugin  unchanged s  peak MB (target 500)")
    with serving(folder / "corpus", subprocess.Popen) as server:
        for step in (4, 2, 1):
            urls, count = [f"{server}/{index}.git" for index in range(0, repositories, step)], sum(sizes[::step])
            cold, unchanged, peak = measure(folder / f"data{step}", urls, count, jobs, subprocess.Popen)
            row = f"{len(urls):12} {count:8} {cold:7.1f} {1000 * cold / count:10.1f} {unchanged:12.1f} {peak:8.0f}"
            print(row, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repositories", type=int, help="default 500, or 3,500 with --scale")
    parser.add_argument("--jobs", type=int, default=2 * os.cpu_count())
    parser.add_argument("--scale", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.scale:
            repositories = options.repositories or 3500
            scale(Path(folder), repositories, repositories * 10_000 // 3500, options.jobs)
        else:
            compare(Path(folder), options.repositories or 500, options.jobs)


if __name__ == "__main__":
    main()
