"""A large catalog and many host groups, with a real server on them.

One mod goes through the real scanner and review, and its rows are then copied in bulk. Of every 8 plugins, 3 are
approved, with 12 releases each. No two groups have the same policy, and all of them require one popular mod.
"""

import os
import random

from django.db import connection, transaction

from benchmarks.large_installation import like, made_up_digest
from governance.audit.log import CLI
from marketplace.models import Listing, Plugin, Release, Review, ServedCopy, State
from marketplace.releases.names import skeleton
from policies.bundles.publish import reissue_all
from policies.groups.groups import create_group
from policies.models import PartTree
from tests.marketplace.repos import FETCH, RUN
from tests.marketplace.reviewing import approved, review_of
from tests.policies.publishing import publish
from tests.service import Service

RELEASES_EACH = 12
POPULAR = "popular"


def add_plugins(count):
    """Returns the approved ones."""
    start = Plugin.objects.count()
    model, chance = approved(f"model-{start}", body=FETCH + RUN), random.Random(start)
    review = review_of(model)
    words = [chance.randbytes(3).hex() for _ in range(2000)]
    with transaction.atomic():
        names = [f"mod-{made_up_digest(number)[:10]}" for number in range(start, start + count)]
        plugins = Plugin.objects.bulk_create(like(model.plugin, name=name, skeleton=skeleton(name)) for name in names)
        chosen = {plugin for number, plugin in enumerate(plugins) if number % 8 < 3}
        releases = Release.objects.bulk_create(
            (
                like(model, plugin=plugin, version=f"1.{minor}.0", digest=made_up_digest(plugin.name, minor))
                for minor in range(RELEASES_EACH)
                for plugin in plugins
                if plugin in chosen or not minor
            ),
            batch_size=2000,
        )
        for release in releases:
            release.plugin.latest = release
        Plugin.objects.bulk_update(plugins, ["latest"], batch_size=500)
        reviews = Review.objects.bulk_create(
            like(
                review,
                release=each,
                plugin=each.plugin,
                state=State.APPROVED if each.plugin in chosen else State.PENDING,
            )
            for each in releases
        )
        ServedCopy.objects.bulk_create(
            like(
                review.served,
                review=each,
                version=f"{each.release.version}+{each.release.digest[:12]}",
                description=" ".join(chance.choices(words, k=25)),
                commit=made_up_digest("commit", each.pk)[:40],
                digest=made_up_digest("served", each.pk),
                code_fingerprint=made_up_digest("code", each.pk),
            )
            for each in reviews
            if each.state == State.APPROVED
        )
        Listing.objects.bulk_create(
            Listing(marketplace=review.marketplace, plugin=each, release=each.latest) for each in chosen
        )
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
    PartTree.objects.all().delete()
    assert not reissue_all(CLI)
    return sorted(chosen, key=lambda plugin: plugin.name)


def add_groups(count, plugins):
    approved(POPULAR)
    chance = random.Random(1)
    for number in range(1, count):
        named = [plugin.name for plugin in chance.sample(plugins, 8)]
        required = [f"{name}@approved" for name in (POPULAR, *named[:3])]
        settings = {"permissions": {"deny": [f"Read(secret-{number})"]}}
        publish(create_group(CLI, f"group-{number}"), required=required, blocked=named[3:], settings=settings)


def service_on(folder):
    """The commands, on this process's database and keys."""
    return Service(folder, **{name: os.environ[name] for name in ("MODGATE_DATA_DIR", "DATABASE_URL", "REDIS_URL")})
