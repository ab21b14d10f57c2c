"""A production layout on loopback: PostgreSQL, Redis, two web nodes, a worker and beat."""

import subprocess
from contextlib import suppress
from uuid import uuid4

import psycopg
import redis

from policies.verification.service import free_port
from policies.verification.waiting import wait_for
from tests.service import Service


class Redis:
    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_for(self.answers, 20, "Redis")

    def answers(self):
        with suppress(redis.RedisError):
            return self.client.ping()

    def stop(self):
        self.process.kill()
        self.process.wait()


class Cluster(Service):
    """Each process has its own data folder, as on its own machine; only the keys are shared."""

    def __init__(self, folder, postgres):
        self.redis, port = Redis(), free_port()
        self.redis.start()
        super().__init__(
            folder,
            DATABASE_URL=postgres.create(f"modgate_{uuid4().hex}"),
            REDIS_URL=self.redis.url,
            MODGATE_KEYS_DIR=str(folder / "keys"),
            MODGATE_URL=f"http://127.0.0.1:{port}",
        )
        self.port = port

    def __enter__(self):
        try:
            self.start_worker()  # beside the first node, so that they race to migrate
            self.nodes = [self.start_node(self.port), self.start_node(free_port())]
            self.start("beat")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        super().__exit__()
        self.redis.stop()

    def start_node(self, port):
        return self.listen("web", port=port, MODGATE_DATA_DIR=str(self.folder / f"node-{port}"))

    def start_worker(self):
        self.worker = self.start("worker", MODGATE_DATA_DIR=str(self.folder / "worker"))

    def connect(self, **options):
        return psycopg.connect(self.environment["DATABASE_URL"], **options)
