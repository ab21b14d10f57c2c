"""Faults on PostgreSQL and Redis. A table lock holds the work mid-transaction, so that the fault lands there."""

import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from policies.verification.service import UNREACHABLE
from policies.verification.waiting import wait_for
from tests.production.wholeness import Source, assert_whole, scan_finishes

pytestmark = pytest.mark.servers


@pytest.fixture(autouse=True)
def stays_whole(cluster):
    yield
    assert_whole(cluster, [node.url for node in cluster.nodes])


@contextmanager
def held_at(cluster, table, work):
    """Start `work`, and yield its future once it waits to write to `table`."""
    with ThreadPoolExecutor(1) as pool, cluster.connect() as holder:
        holder.execute(f"LOCK TABLE {table} IN EXCLUSIVE MODE")
        future = pool.submit(work)
        waiting = f"SELECT 1 FROM pg_locks WHERE NOT granted AND relation = '{table}'::regclass"
        wait_for(lambda: holder.execute(waiting).fetchone(), 60, f"a write to {table}")
        yield future


def kill(process):
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def first_node_killed_in(cluster, table, work):
    with held_at(cluster, table, work) as request:
        kill(cluster.nodes[0])
    assert isinstance(request.exception(), UNREACHABLE)
    cluster.nodes[0] = cluster.start_node(cluster.port)
    yield


def test_the_main_job_runs_through_a_redis_worker(cluster):
    source = Source(cluster, 1)
    source.update()
    scan_finishes(cluster, cluster.api("scan-runs/", {}))
    _, update = source.releases()
    cluster.api(f"releases/{update['id']}/approve/", {}, cluster.nodes[1].url)
    assert cluster.commit_of(f"approved/{update['plugin']}/{update['digest']}")
    lines = [json.loads(line) for line in cluster.log().splitlines()]
    assert any("scan.run" in line["message"] for line in lines) and cluster.token not in cluster.log()


def test_a_web_node_killed_during_an_approval_leaves_no_half_of_it(cluster):
    (name,) = Source(cluster, 1).plugins
    with first_node_killed_in(cluster, "policies_bundle", lambda: cluster.approve(name)):
        assert cluster.find(f"audit-events/?action=release.approve&target={name}") == []
        assert cluster.approve(name)["state"] == "approved"


def test_a_web_node_killed_during_a_publish_leaves_the_old_policy(cluster):
    (group,) = cluster.find("groups/")
    with first_node_killed_in(cluster, "policies_bundle", lambda: cluster.publish(group, mode="monitor")):
        assert cluster.find("groups/") == [group]


def test_a_scan_whose_worker_is_killed_is_finished_by_the_next(cluster):
    source = Source(cluster, 3)
    source.update()
    with held_at(cluster, "marketplace_release", lambda: cluster.api("scan-runs/", {})) as run:
        kill(cluster.worker)
    cluster.start_worker()
    scan_finishes(cluster, run.result())
    assert len(source.releases()) == 6


def test_jobs_outlive_a_flush_and_a_restart_of_redis(cluster):
    source = Source(cluster, 2)
    first = cluster.approve(source.plugins[0])
    source.update()
    cluster.redis.client.flushall()
    cluster.redis.stop()
    run = cluster.api("scan-runs/", {})
    cluster.revoke(first)
    assert cluster.request("/readyz").json()["status"] == "degraded"
    cluster.redis.start()
    scan_finishes(cluster, run)
    cluster.redis.client.flushall()
    scan_finishes(cluster, cluster.api("scan-runs/", {}))
    assert [release["state"] for release in source.releases()].count("revoked") == 1


def test_everything_carries_on_after_postgresql_restarts_during_a_scan(cluster, postgres):
    source = Source(cluster, 2)
    approved = cluster.approve(source.plugins[0])
    source.update()
    with pytest.raises(Exception, match=r"connection|closed"):  # noqa: SIM117  # our own lock's connection goes too
        with held_at(cluster, "marketplace_release", lambda: cluster.api("scan-runs/", {})) as run:
            postgres.stop()
    try:
        assert [cluster.request(path).status for path in ("/healthz", "/readyz", "/api/v1/hosts/")] == [200, 503, 503]
    finally:
        postgres.start()
    scan_finishes(cluster, run.result())
    assert len(source.releases()) == 4 and cluster.api(f"releases/{approved['id']}/")["state"] == "approved"


def test_deleting_every_cache_folder_changes_no_commit(cluster):
    release = cluster.approve(Source(cluster, 1).plugins[0])
    repositories = ["approved", f"approved/{release['plugin']}/{release['digest']}"]
    before = [cluster.commit_of(name, node.url) for name in repositories for node in cluster.nodes]
    folders = list(cluster.folder.glob("*/cache"))
    for folder in folders:
        shutil.rmtree(folder)
    scan_finishes(cluster, cluster.api("scan-runs/", {}))
    assert folders and all(before)
    assert [cluster.commit_of(name, node.url) for name in repositories for node in cluster.nodes] == before


def test_a_revocation_on_one_node_always_beats_an_approval_on_the_other(cluster):
    source = Source(cluster, 12)
    with ThreadPoolExecutor(2) as pool:
        for release in source.releases():
            approval, revocation = (
                pool.submit(cluster.request, f"/api/v1/releases/{release['id']}/{verb}/", {"reason": "Race."}, node.url)
                for verb, node in zip(("approve", "revoke"), cluster.nodes, strict=True)
            )
            assert approval.result().status in (200, 409) and revocation.result().status == 200
    assert {release["state"] for release in source.releases()} == {"revoked"}
