import hmac
import json
from datetime import UTC
from typing import Any

from django.db import models
from django.urls import reverse

from governance import keys


class AuditEvent(models.Model):
    """One change. Each row's hash covers the row before it, so no edit or removal goes unseen."""

    FIELDS = (
        *("id", "at", "actor", "token", "action", "target_type", "target_id", "target"),
        *("before", "after", "previous", "hash"),
    )

    at = models.DateTimeField(db_index=True)
    actor = models.CharField(max_length=300, db_index=True)
    token = models.CharField(max_length=150, blank=True, help_text="The API token that the actor used.")
    action = models.CharField(max_length=64, db_index=True)
    target_type = models.CharField(max_length=64, blank=True)
    target_id = models.CharField(max_length=64, blank=True)
    target = models.CharField(max_length=300, blank=True)
    # JSON as text: PostgreSQL's own JSON type respells numbers and refuses NUL, and the hash needs exact bytes.
    before_json = models.TextField()
    after_json = models.TextField()
    previous = models.CharField(max_length=64, blank=True)
    hash = models.CharField(max_length=64)

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["target_type", "target_id"])]

    def __str__(self) -> str:
        return f"{self.actor}: {self.action} {self.target}"

    def get_absolute_url(self) -> str:
        return reverse("audit-event", args=[self.pk])

    @property
    def before(self) -> dict[str, Any]:
        return dict(json.loads(self.before_json))

    @property
    def after(self) -> dict[str, Any]:
        return dict(json.loads(self.after_json))

    def compute_hash(self) -> str:
        """Return the event's HMAC. Its key is outside the database, so write access there cannot forge a chain."""
        who = [self.previous, self.at.astimezone(UTC).isoformat(), self.actor, self.token]
        what = [self.action, self.target_type, self.target_id, self.target, self.before_json, self.after_json]
        return hmac.new(keys.key("audit"), json.dumps(who + what).encode(), "sha256").hexdigest()
