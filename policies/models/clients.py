"""Results of `modgate verify-client`."""

from django.db import models
from django.utils import timezone


class ClientVerification(models.Model):
    """One run of the checks against one version of Claude Code."""

    client_version = models.CharField(max_length=64, db_index=True)
    guard = models.CharField(max_length=64)  # the hash of the guard that was tried, as in `Guard`
    checks = models.JSONField()  # each a name, whether it passed, and what went wrong
    passed = models.BooleanField()
    actor = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Claude Code {self.client_version}"
