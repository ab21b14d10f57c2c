"""Host groups, and the revisions of their policies."""

from __future__ import annotations

import uuid

from django.core.validators import MaxValueValidator, RegexValidator
from django.db import models
from django.urls import reverse

from policies.models.bundles import Bundle
from policies.policy.document import Policy

DEFAULT_GROUP = "default"
EXPORT_TOKEN_PREFIX = "mgx"

group_name = RegexValidator(
    r"\A[a-z0-9][a-z0-9._-]*\Z", "Use lower-case letters, digits, '.', '_' and '-', starting with a letter or digit."
)


class HostGroup(models.Model):
    """Hosts that share a policy. During a rollout, `rollout_percent` of them get the candidate instead."""

    name = models.CharField(max_length=64, unique=True, validators=[group_name])
    description = models.CharField(max_length=200, blank=True)
    # Bundles name the group by this, since a name can change and a restored database can hand out a row id twice.
    uid = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    revision = models.ForeignKey("PolicyRevision", models.SET_NULL, null=True, blank=True, related_name="+")
    bundle = models.ForeignKey("Bundle", models.SET_NULL, null=True, blank=True, related_name="+")
    candidate = models.ForeignKey("PolicyRevision", models.SET_NULL, null=True, blank=True, related_name="+")
    candidate_bundle = models.ForeignKey("Bundle", models.SET_NULL, null=True, blank=True, related_name="+")
    rollout_percent = models.PositiveSmallIntegerField(default=0, validators=[MaxValueValidator(99)])
    # The numbers of the revisions that rollbacks will return to, the next one last. None is in it twice.
    rollback_path = models.JSONField(default=list, blank=True)

    # What the group's hosts may fetch: the marketplaces of the revision and of the candidate.
    marketplaces = models.ManyToManyField("marketplace.Marketplace", blank=True, related_name="host_groups")
    # The plugins that its policies depend on, by name. A decision on any other needs no compiling.
    named_plugins = models.JSONField(default=list, blank=True)
    # Its policies need compiling again. Cleared by the transaction that replaces its bundles.
    stale = models.BooleanField(default=False)
    publish_error = models.TextField(blank=True)
    # Where the policy could not be followed as written, such as a required mod that was revoked.
    warnings = models.JSONField(default=list, blank=True)
    next_expiry = models.DateTimeField(null=True, blank=True)
    # A fingerprint of the inputs from outside the database: the site's URL, the installed guard and the signing key.
    built_with = models.CharField(max_length=64, blank=True)
    # A serial that a host holds and a restored database had forgotten.
    highest_serial_seen = models.BigIntegerField(default=0)

    # The git token that exports give to hosts without an agent.
    export_token_hash = models.CharField(max_length=128, blank=True, db_index=True)
    export_token_encrypted = models.TextField(blank=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("group", args=[self.pk])

    @classmethod
    def default(cls) -> HostGroup:
        return cls.objects.get(name=DEFAULT_GROUP)

    @property
    def policy(self) -> Policy:
        """The policy in force. Only a group in the middle of being created has none."""
        return self.revision.policy if self.revision else Policy()

    @property
    def newest_revision(self) -> PolicyRevision:
        """The revision that is rolling out, or else the live one. Edits start from it."""
        revision = self.candidate or self.revision
        assert revision
        return revision

    @property
    def live_revisions(self) -> list[PolicyRevision]:
        return [revision for revision in (self.revision, self.candidate) if revision]

    def live_bundles(self) -> list[Bundle]:
        """The stable bundle, then the candidate's if there is one."""
        ids = [pk for pk in (self.bundle_id, self.candidate_bundle_id) if pk]
        return list(self.bundles.filter(pk__in=ids).order_by("serial"))

    @property
    def rollback_target(self) -> PolicyRevision | None:
        if self.candidate:
            return self.revision
        return self.revisions.get(number=self.rollback_path[-1]) if self.rollback_path else None


class PolicyRevision(models.Model):
    """One version of a group's policy, and the guard that enforces it. An edit is a new revision."""

    TONES = {"draft": "wait", "rolling-out": "info", "live": "good", "superseded": "plain"}
    STATES = tuple(TONES)

    group = models.ForeignKey(HostGroup, models.CASCADE, related_name="revisions")
    number = models.PositiveIntegerField()
    document = models.JSONField()
    guard = models.ForeignKey("Guard", models.PROTECT, null=True, blank=True, related_name="+")
    note = models.CharField(max_length=200, blank=True)
    author = models.CharField(max_length=200)
    created_at = models.DateTimeField(auto_now_add=True)
    published_at = models.DateTimeField(null=True, blank=True)
    # For a draft, the revision that its author started from. Once published, the one that was live then.
    replaces = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="+")

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["group", "number"], name="one_revision_per_number")]

    def __str__(self) -> str:
        return f"{self.group} revision {self.number}"

    def get_absolute_url(self) -> str:
        return reverse("policy-revision", args=[self.pk])

    @property
    def policy(self) -> Policy:
        return Policy(**self.document)

    @property
    def is_outdated(self) -> bool:
        """Whether this is a draft whose group has changed since, so that publishing it would undo that change."""
        return not self.published_at and self.replaces_id != (self.group.candidate_id or self.group.revision_id)

    @property
    def state(self) -> str:
        if self.pk == self.group.revision_id:
            return "live"
        if self.pk == self.group.candidate_id:
            return "rolling-out"
        return "superseded" if self.published_at else "draft"

    @property
    def tone(self) -> str:
        return self.TONES[self.state]
