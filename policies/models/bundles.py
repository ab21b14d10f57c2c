"""The signed bundles that hosts fetch, and the parts that they share."""

import json
from functools import cached_property

from django.db import models


class Bundle(models.Model):
    """The manifest of a compiled revision, signed once and stored, so that every web node sends the same bytes.

    Superseded bundles are pruned: refer to one by its serial, and defer `BULKY` in lists.
    """

    BULKY = ("signed",)

    group = models.ForeignKey("HostGroup", models.CASCADE, related_name="bundles")
    revision = models.ForeignKey("PolicyRevision", models.CASCADE, related_name="bundles")
    serial = models.BigIntegerField(unique=True)
    epoch = models.BigIntegerField()
    etag = models.CharField(max_length=80)
    public_key = models.CharField(max_length=64)
    reason = models.CharField(max_length=200)
    created_at = models.DateTimeField(auto_now_add=True)
    # `PartTree.tightenings`, by the name of each tree whose tightening takes something from this bundle's hosts.
    tightenings = models.JSONField(default=dict)
    last_revocation = models.BigIntegerField(default=0)  # the id of the newest that it carries
    signed = models.BinaryField()

    class Meta:
        ordering = ["-serial"]

    def __str__(self) -> str:
        return f"bundle {self.serial}"

    @cached_property
    def parts(self) -> dict[str, str]:
        """The hashes that its manifest names."""
        return dict(json.loads(json.loads(bytes(self.signed))["payload"])["parts"])


class Part(models.Model):
    """A piece of bundles, stored once however many hold it. `agent/protocol/parts.py` has the format."""

    hash = models.CharField(max_length=64, primary_key=True)
    children = models.JSONField(default=dict)  # its `parts`, so that a tree can be walked without reading any text
    text = models.TextField()

    def __str__(self) -> str:
        return self.hash


class Guard(models.Model):
    """One version of the guard's code."""

    hash = models.CharField(max_length=64, primary_key=True)  # of the part that holds it
    version = models.CharField(max_length=64)  # of the Modgate that brought it
    interface = models.CharField(max_length=64)  # see `policies.bundles.guards.interface`

    def __str__(self) -> str:
        return f"{self.version}+{self.hash[:8]}"


class PartTree(models.Model):
    """The root of the parts that hold one long list, such as a marketplace's catalog, a few plugins in each."""

    name = models.CharField(max_length=100, unique=True)
    root = models.CharField(max_length=64)
    # Counts the changes that may stop a loaded mod, each of which needs a new epoch.
    tightenings = models.BigIntegerField(default=0)
    built_with = models.CharField(max_length=64, blank=True)  # as in HostGroup
    error = models.TextField(blank=True)  # why it lags behind the database

    def __str__(self) -> str:
        return self.name


class PublishedRevocation(models.Model):
    """The serial of a group's first bundle that carries a revocation. A host with that serial or a later one has it."""

    revocation = models.ForeignKey("marketplace.Revocation", models.CASCADE, related_name="publications")
    group = models.ForeignKey("HostGroup", models.CASCADE, related_name="publications")
    serial = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["revocation", "group"], name="published_once_per_group")]

    def __str__(self) -> str:
        return f"revocation in bundle {self.serial}"
