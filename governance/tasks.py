"""Housekeeping."""

from django.contrib.sessions.backends.db import SessionStore

from governance.installation import Installation
from governance.jobs.models import Job
from governance.jobs.queue import job
from governance.webhooks.models import Delivery


@job("records.expire", every=3600)
def forget_old_records() -> None:
    cutoff = Installation.load().retention_cutoff
    Delivery.objects.filter(created_at__lt=cutoff).delete()
    Job.objects.filter(state=Job.State.FAILED, due_at__lt=cutoff).delete()
    SessionStore.clear_expired()
