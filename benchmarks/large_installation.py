"""Fills the database as a large company would have.

One mod goes through the real scanner and review. Its rows are then copied in bulk, since scanning 50,000 releases
would take most of the benchmark's time. For each plugin there are five releases, five hosts and ten load records.
"""

import random
from copy import copy
from datetime import timedelta
from hashlib import sha256

from django.db import transaction
from django.utils import timezone

from governance.audit.log import CLI
from marketplace.decisions.revocation import revoke
from marketplace.models import (
    Blob,
    Listing,
    Plugin,
    Release,
    ReleaseCapability,
    ReleaseFile,
    Review,
    ServedCopy,
    Source,
    State,
)
from policies.groups.groups import create_group
from policies.models import Host, HostGroup, InstalledPlugin, LoadRecord
from tests.marketplace.repos import FETCH, RUN
from tests.marketplace.reviewing import approved, review_of

RELEASES_EACH = HOSTS_EACH = 5
GROUPS = 10
APPROVED_ONE_IN = 5
POPULAR = 200


def fill(plugin_count):
    """Returns a revocation of a release that one host in five has loaded."""
    chance = random.Random(1)
    model = approved("model", body=f'await $.env.get("NPM_TOKEN"); {FETCH} {RUN}')
    for number in range(1, GROUPS):
        create_group(CLI, f"group-{number}")
    with transaction.atomic():
        releases = _releases(model, plugin_count, chance)
        copies = _reviews(review_of(model), releases, chance)
    revocation = revoke(CLI, model, "A benchmark.")
    with transaction.atomic():
        _hosts(plugin_count * HOSTS_EACH, review_of(model).served, copies[:POPULAR], chance)
    return revocation


def like(row, **changes):
    twin = copy(row)
    for name, value in {"pk": None, **changes}.items():
        setattr(twin, name, value)
    return twin


def made_up_digest(*parts):
    return sha256(repr(parts).encode()).hexdigest()


def _releases(model, plugin_count, chance):
    now = timezone.now()
    sources = Source.objects.bulk_create(
        like(model.source, url=f"https://git.example.com/{number}.git") for number in range(plugin_count // 3 + 1)
    )
    plugins = Plugin.objects.bulk_create(
        like(model.plugin, name=f"mod-{made_up_digest(number)[:10]}", source=sources[number // 3])
        for number in range(plugin_count)
    )
    releases = Release.objects.bulk_create(
        like(
            model,
            plugin=plugin,
            source=plugin.source,
            version=f"1.{minor}.0",
            digest=made_up_digest(plugin.name, minor),
            reach=chance.randrange(6),
            created_at=now - timedelta(days=(RELEASES_EACH - minor - chance.random()) * 30),
        )
        for minor in range(RELEASES_EACH)
        for plugin in plugins
    )
    for release in releases:
        release.plugin.latest = release
    Plugin.objects.bulk_update(plugins, ["latest"], batch_size=500)

    uses, files = list(model.capabilities.all()), list(model.file_rows.all())
    ReleaseCapability.objects.bulk_create(like(use, release=release) for release in releases for use in uses)
    ReleaseFile.objects.bulk_create(like(file, release=release) for release in releases for file in files)
    own = Blob.objects.bulk_create(Blob(release.digest, release.digest.encode() * 30) for release in releases)
    ReleaseFile.objects.bulk_create(
        ReleaseFile(release=release, blob=blob, path="data.txt") for release, blob in zip(releases, own, strict=True)
    )
    return releases


def _reviews(model, releases, chance):
    listed = {release.plugin_id: release for release in releases if release.version == "1.3.0"}
    listed = {pk: release for pk, release in listed.items() if pk % APPROVED_ONE_IN == 0}
    reviews = Review.objects.bulk_create(
        like(
            model,
            release=release,
            plugin=release.plugin,
            state=State.APPROVED if listed.get(release.plugin_id) == release else State.PENDING,
            baseline=listed.get(release.plugin_id) if release.version == "1.4.0" else None,
            risk=chance.randrange(100),
        )
        for release in releases
    )
    Listing.objects.bulk_create(
        Listing(marketplace=model.marketplace, plugin=release.plugin, release=release) for release in listed.values()
    )
    return ServedCopy.objects.bulk_create(
        like(model.served, review=review, digest=made_up_digest(review.pk), code_fingerprint=made_up_digest(review.pk))
        for review in reviews
        if review.state == State.APPROVED
    )


def _hosts(count, revoked, popular, chance):
    now, groups = timezone.now(), list(HostGroup.objects.select_related("bundle"))
    hosts = Host.objects.bulk_create(
        Host(
            name=f"laptop-{made_up_digest(number)[:8]}",
            group=(group := chance.choice(groups)),
            token_hash=made_up_digest("agent", number),
            git_token_hash=made_up_digest("git", number),
            last_seen_at=now - timedelta(days=0 if chance.random() < 0.8 else 1),
            confirmed_group=group,
            confirmed_serial=group.bundle.serial if chance.random() < 0.9 else 1,
            overridden=chance.random() < 0.01,
        )
        for number in range(count)
    )
    footprint = {"has_module": True, "events": ["prompt.submit"], "calls": ["http.fetch", "process.run"]}
    records = LoadRecord.objects.bulk_create(
        LoadRecord(
            host=host,
            user="dev",
            plugin_id=f"{served.review.plugin}@approved",
            version=served.version,
            digest=served.digest,
            verdict="loaded",
            footprint=footprint,
            first_at=now - timedelta(days=9),
            last_at=now - timedelta(days=chance.random()),
        )
        for host in hosts
        for served in chance.sample(popular, 2)[: 2 - (host.pk % 5 == 0)] + [revoked] * (host.pk % 5 == 0)
    )
    InstalledPlugin.objects.bulk_create(
        InstalledPlugin(host=record.host, user=record.user, plugin_id=record.plugin_id) for record in records
    )
