"""Developers' requests for plugins."""

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from marketplace.models.marketplaces import Marketplace


class PluginRequest(models.Model):
    """Everyone who asks for the same thing joins one request, whose state follows the plugins that it covers."""

    class State(models.TextChoices):
        OPEN = "open"
        APPROVED = "approved"
        DECLINED = "declined"

    marketplace = models.ForeignKey(Marketplace, models.CASCADE, related_name="requests")
    subject = models.CharField(max_length=500, help_text="A plugin's name, or a repository's address.")
    key = models.CharField(max_length=500, help_text="The subject, spelt the same however it was typed.")
    target = models.CharField(max_length=500, default="", db_index=True, help_text="The key's name or repository.")
    plugins = models.ManyToManyField("marketplace.Plugin", related_name="asked_for")
    # The one plugin that it covers. Empty when there are several, or none yet.
    plugin = models.ForeignKey("marketplace.Plugin", models.SET_NULL, null=True, blank=True, related_name="requests")
    state = models.CharField(max_length=8, choices=State, default=State.OPEN)
    answer = models.TextField(blank=True)
    progress = models.TextField(blank=True, help_text="How far an open request has come.")
    declined_by_reviewer = models.BooleanField(default=False, help_text="The answer was typed, not worked out.")
    answered_by = models.CharField(max_length=200, blank=True)
    answered_at = models.DateTimeField(null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.subject

    def get_absolute_url(self) -> str:
        return reverse("request", args=[self.pk])


class Requester(models.Model):
    request = models.ForeignKey(PluginRequest, models.CASCADE, related_name="requesters")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    reason = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["request", "user"], name="one_voice_per_person")]

    def __str__(self) -> str:
        return f"{self.user} for {self.request}"
