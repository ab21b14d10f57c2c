"""What is stored of incidents, beside the revocations that open them."""

from django.db import models
from django.utils import timezone


class Incident(models.Model):
    """What a job has worked out about a revocation. Nothing depends on the row being there yet."""

    revocation = models.OneToOneField("marketplace.Revocation", models.CASCADE, related_name="incident")
    # Ids of hosts that ran the code and had left before the revocation. They report no more, so this is looked up once.
    former_hosts = models.JSONField(null=True, blank=True)
    announced = models.BooleanField(default=False)  # whether webhooks were told that no host is outstanding

    def __str__(self) -> str:
        return f"incident {self.revocation_id}"


class Closure(models.Model):
    """An admin's statement that an outstanding host needs no more attention. It lapses when the host changes."""

    host = models.ForeignKey("policies.Host", models.CASCADE, related_name="closures")
    # The ids of the revocations that it covers: one, or all so far.
    first_incident = models.BigIntegerField()
    last_incident = models.BigIntegerField()
    reason = models.TextField()
    actor = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)
    host_changes = models.PositiveIntegerField()  # `Host.changes` at the time
    silent_since = models.DateTimeField(null=True, blank=True)  # `Host.last_seen_at`, if the host was silent

    def __str__(self) -> str:
        return f"closure of host {self.host_id}"
