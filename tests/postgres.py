"""A PostgreSQL server of our own, so that tests may restart it. As a program: run a command with its DATABASE_URL."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from policies.verification.service import free_port


def programs():
    """The folder of PostgreSQL's server programs, or None."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, folder, fsync=False):
        self.folder, self.port, self.fsync = folder, free_port(), fsync
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(folder, self.user)
        self.run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync", "data")

    def run(self, program, *arguments):
        command = [programs() / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync={self.fsync}"
        self.run("pg_ctl", "start", "--pgdata=data", "--log=log", f"--options={options}")

    def stop(self):
        """As a crash would."""
        self.run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")

    def url(self, database="postgres"):
        return f"postgres://postgres@127.0.0.1:{self.port}/{database}"

    def create(self, database):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f'CREATE DATABASE "{database}"')
        return self.url(database)


@contextmanager
def running(fsync=False):
    with tempfile.TemporaryDirectory(prefix="modgate-postgres-") as folder:
        server = Postgres(folder, fsync)
        server.start()
        try:
            yield server
        finally:
            server.stop()


if __name__ == "__main__":
    with running() as postgres:
        sys.exit(subprocess.call(sys.argv[1:], env={**os.environ, "DATABASE_URL": postgres.url()}))
