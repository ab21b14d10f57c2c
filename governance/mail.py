"""Email to the recipients that the settings name."""

from django.conf import settings
from django.core.mail import send_mail

from governance.installation import Installation
from governance.jobs.queue import job


def send_notice(subject: str, text: str) -> None:
    """Mail the recipients once the current transaction commits."""
    if recipients := Installation.load().digest_recipients.split():
        _send.enqueue(subject=" ".join(subject.split()), text=text, recipients=recipients)


@job("mail.send", attempts=6)
def _send(subject: str, text: str, recipients: list[str]) -> None:
    send_mail(subject, text, settings.DEFAULT_FROM_EMAIL, recipients)
