from typing import Self

from django.db import models
from django.db.models import Case, OuterRef, Q, Subquery, Value, When
from django.db.models.functions import Coalesce
from django.urls import reverse

MAX_ANSWER = 200


class WebhookQuerySet(models.QuerySet["Webhook"]):
    def with_failure(self) -> Self:
        """Add `failure`: the answer to the newest delivery that was tried, or "" if that was accepted."""
        tried = Delivery.objects.filter(webhook=OuterRef("pk")).exclude(answer="")
        failure = Case(When(state=Delivery.State.DELIVERED, then=Value("")), default="answer")
        return self.annotate(failure=Coalesce(Subquery(tried.values_list(failure)[:1]), Value("")))

    def failing(self) -> Self:
        return self.with_failure().filter(~Q(failure=""), is_active=True)


class Webhook(models.Model):
    """An address that is told of events."""

    class Format(models.TextChoices):
        JSON = "json", "Signed JSON"
        SLACK = "slack", "Slack message"

    name = models.CharField(max_length=100, unique=True)
    host = models.CharField(max_length=300)
    # Encrypted, because Slack's addresses are themselves secrets.
    secret_url = models.TextField()
    signing_secret = models.TextField()
    auth_header = models.CharField("authorisation header", max_length=100, default="Authorization")
    auth_secret = models.TextField(blank=True)  # that header's value, encrypted
    format = models.CharField(max_length=8, choices=Format, default=Format.JSON)
    events = models.CharField(
        max_length=500, default="*", help_text="Patterns separated by spaces, such as: release.* scan.finished"
    )
    is_active = models.BooleanField("active", default=True)

    objects = WebhookQuerySet.as_manager()

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("webhook", args=[self.pk])

    @property
    def has_auth(self) -> bool:
        return bool(self.auth_secret)


class Delivery(models.Model):
    class State(models.TextChoices):
        PENDING = "pending"
        DELIVERED = "delivered"
        FAILED = "failed"

    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries")
    event = models.CharField(max_length=64)
    body = models.TextField()
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    attempts = models.PositiveIntegerField(default=0)
    answer = models.CharField(max_length=MAX_ANSWER, blank=True)
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "deliveries"

    def __str__(self) -> str:
        return f"{self.event} #{self.pk}"
