"""What host groups do when the database is made, and when a marketplace is about to be deleted."""

from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate
from django.dispatch import receiver

from governance.errors import Conflict
from governance.process.database import is_migrated
from marketplace.marketplaces.marketplaces import deleting_marketplace
from marketplace.models import Marketplace
from policies.bundles.tasks import publish_outdated
from policies.groups.groups import create_default_group
from policies.models import HostGroup


@receiver(post_migrate)
def install_default_group(app_config: AppConfig, **_: Any) -> None:
    if app_config.label == "policies" and is_migrated():
        create_default_group()
        if HostGroup.objects.filter(bundle=None).exists():  # a migration dropped bundles of an older format
            publish_outdated()


@receiver(deleting_marketplace)
def keep_offered_marketplace(marketplace: Marketplace, **_: Any) -> None:
    if marketplace.host_groups.exists():
        raise Conflict(f"{marketplace} is offered to a host group. Take it out of that group's policy first.")
