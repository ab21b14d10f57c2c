"""Revocations, and the releases that they cover."""

from typing import Self

from django.db import models
from django.urls import reverse
from django.utils import timezone


class RevocationQuerySet(models.QuerySet["Revocation"]):
    def of_whole_plugins(self) -> Self:
        """Those that still keep a plugin's new releases from being approved."""
        return self.filter(release=None, lifted_at=None)


class Revocation(models.Model):
    """Ends one release, or a whole plugin when `release` is empty, in every marketplace and for good."""

    plugin = models.ForeignKey("marketplace.Plugin", models.PROTECT, related_name="revocations")
    release = models.ForeignKey("marketplace.Release", models.PROTECT, null=True, blank=True, related_name="+")
    releases = models.ManyToManyField("marketplace.Release", through="RevokedRelease", related_name="revocations")
    reason = models.TextField()
    # For developers, in their sessions. Unlike the reason, it is sent to every host.
    message = models.CharField(max_length=500, blank=True)
    actor = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)
    lifted_at = models.DateTimeField(null=True, blank=True, help_text="Since when new releases may be approved.")

    objects = RevocationQuerySet.as_manager()

    def __str__(self) -> str:
        return str(self.release or self.plugin)

    def get_absolute_url(self) -> str:
        return reverse("incident", args=[self.pk])


class RevokedRelease(models.Model):
    """A release that a revocation covers, with the fingerprint that recognises its code under another name."""

    revocation = models.ForeignKey(Revocation, models.CASCADE, related_name="+")
    release = models.ForeignKey("marketplace.Release", models.PROTECT, related_name="+")
    code_fingerprint = models.CharField(max_length=64, db_index=True)
    # How the guard knows the author's own copy: its served digest, taken without these paths.
    upstream_digest = models.CharField(max_length=64, default="")
    upstream_skipped = models.JSONField(default=list)

    def __str__(self) -> str:
        return str(self.release)
