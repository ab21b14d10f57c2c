"""The settings that an admin changes while Modgate runs."""

import datetime
import ipaddress
import zoneinfo

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, validate_email
from django.db import models
from django.utils import timezone as django_timezone

from governance.clock import Clock, Jump


def validate_timezone(name: str) -> None:
    if name not in zoneinfo.available_timezones():
        raise ValidationError(f"{name!r} is not a time zone. Use a name such as Europe/Paris.")


def validate_networks(text: str) -> None:
    for network in text.split():
        try:
            ipaddress.ip_network(network)
        except ValueError as error:
            raise ValidationError(f"{error}.") from error


def validate_addresses(text: str) -> None:
    for address in text.split():
        validate_email(address)


class Installation(models.Model):
    """The installation's settings and state. The table has one row."""

    FIELDS = ("nightly_at", "timezone", "digest_recipients", "allowed_networks", "retention_days", "require_mfa")

    nightly_at = models.TimeField("nightly scan at", default=datetime.time(2, 0))
    timezone = models.CharField("time zone", max_length=64, default="UTC", validators=[validate_timezone])
    digest_recipients = models.TextField(
        blank=True, validators=[validate_addresses], help_text="Who gets the nightly email. One address a line."
    )
    allowed_networks = models.TextField(
        blank=True,
        validators=[validate_networks],
        help_text="Private ranges that addresses found in scanned content may reach. One a line, such as 10.2.0.0/16.",
    )
    retention_days = models.PositiveIntegerField(
        default=90,
        validators=[MinValueValidator(1), MaxValueValidator(3650)],
        help_text="How long scan runs, load records and webhook deliveries are kept. The audit log is kept for good.",
    )
    require_mfa = models.BooleanField(
        "require a second factor",
        default=False,
        help_text="People who sign in with a password must set up an authenticator app first.",
    )

    url = models.CharField(max_length=300, default="http://127.0.0.1:8000", editable=False)
    key_prints = models.JSONField(default=dict, editable=False)
    audit_head = models.CharField(max_length=64, blank=True, editable=False)
    clock_read_at = models.DateTimeField(default=django_timezone.now, editable=False)
    clock_jumps = models.JSONField(default=list, editable=False)

    def __str__(self) -> str:
        return "Settings"

    @classmethod
    def load(cls) -> "Installation":
        return cls.objects.get_or_create(pk=1)[0]

    @property
    def networks(self) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
        return [ipaddress.ip_network(network) for network in self.allowed_networks.split()]

    @property
    def clock(self) -> Clock:
        """The clock as it reads now, with any jump since the last stored reading."""
        stored = Clock(self.clock_read_at, [Jump(*jump) for jump in self.clock_jumps])
        return stored.read(django_timezone.now(), datetime.timedelta(days=self.retention_days))

    @property
    def retention_cutoff(self) -> datetime.datetime:
        """Records from before this time may be deleted. Every retention job uses it, since it allows for jumps."""
        return self.clock.cutoff(datetime.timedelta(days=self.retention_days))
