"""Restores from a backup, and what each would loosen on hosts."""

from typing import Any, Self

from django.db import models
from django.utils import timezone


class IssuedSerials(models.Model):
    """The consecutive serials of one batch of bundles. It outlives them, so a forgotten serial can be recognised."""

    first = models.BigIntegerField()
    last = models.BigIntegerField(primary_key=True)

    def __str__(self) -> str:
        return f"serials {self.first} to {self.last}"


class Restore(models.Model):
    last_serial = models.BigIntegerField(unique=True)  # the highest that the backup knew
    noticed_at = models.DateTimeField(default=timezone.now)
    # The bundles that were live in the backup. They are never pruned, since a host may come back after months.
    bundles = models.ManyToManyField("policies.Bundle", blank=True, related_name="restores")

    def __str__(self) -> str:
        return f"restore {self.pk}"


class RestoreDifferenceQuerySet(models.QuerySet["RestoreDifference"]):
    def open(self) -> Self:
        return self.filter(settled_at=None)

    def of_groups(self) -> models.QuerySet["RestoreDifference", Any]:
        """The ids of the groups in which a difference waits for an admin, as a subquery."""
        return self.open().filter(of_group=True).values("group")


class RestoreDifference(models.Model):
    """One way in which a group's restored policy is looser than a bundle from before the restore."""

    restore = models.ForeignKey(Restore, models.CASCADE, related_name="differences")
    group = models.ForeignKey("policies.HostGroup", models.CASCADE, related_name="restore_differences")
    kind = models.CharField(max_length=32)
    key = models.TextField()  # its `Term`, as JSON
    summary = models.TextField()
    reported_by = models.CharField(max_length=300)
    reported_at = models.DateTimeField(default=timezone.now)
    verified = models.BooleanField(help_text="The evidence has this server's present signature.")
    of_group = models.BooleanField(help_text="It concerns the whole group, and not only hosts that report it.")
    # When an admin accepted it, or made the lost decision again. Only the first sets `accepted_by`.
    settled_at = models.DateTimeField(null=True, blank=True, db_index=True)
    accepted_by = models.CharField(max_length=300, blank=True)

    objects = RestoreDifferenceQuerySet.as_manager()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.summary

    @property
    def state(self) -> str:
        return "accepted" if self.accepted_by else "put right" if self.settled_at else "waiting"
