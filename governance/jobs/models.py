from django.db import models
from django.utils import timezone


class Job(models.Model):
    """A queued piece of work. Celery carries only its id, and the row is deleted when the work is done."""

    class State(models.TextChoices):
        QUEUED = "queued"
        SENT = "sent"
        RUNNING = "running"
        FAILED = "failed"

    name = models.CharField(max_length=200)
    arguments = models.JSONField(default=dict)
    key = models.CharField(max_length=200, blank=True, help_text="Waiting jobs with one name and key are merged.")
    bulk = models.BooleanField(default=False)
    state = models.CharField(max_length=8, choices=State, default=State.QUEUED)
    due_at = models.DateTimeField(default=timezone.now, help_text="When to start it, or when its lease ends.")
    scheduled_at = models.DateTimeField(default=timezone.now, help_text="What the clock showed when due_at was set.")
    attempts = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["name", "key"]), models.Index(fields=["bulk", "due_at"])]

    def __str__(self) -> str:
        return f"{self.name} #{self.pk}"
