"""Prometheus metrics. Each is read from the database when scraped, so any node gives the same answer."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from django.conf import settings
from django.db.models import Count, Min
from django.http import HttpResponse
from django.utils import timezone
from django.utils.module_loading import import_string
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from rest_framework.request import Request
from rest_framework.views import APIView

from governance import write_lock
from governance.accounts.roles import AUDITORS
from governance.jobs import queue
from governance.jobs.models import Job


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"modgate_{name}", meaning, value)


def age(name: str, meaning: str, since: datetime | None, never: float) -> Metric:
    """Never negative, though the clock may have gone back."""
    return gauge(name, meaning, max((timezone.now() - since).total_seconds(), 0) if since else never)


def counts(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(f"modgate_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def job_gauges() -> Iterator[Metric]:
    by_state = dict(Job.objects.values_list("state").annotate(Count("id")))
    yield counts("jobs", "Jobs by state.", "state", {state: by_state.get(state, 0) for state in Job.State.values})
    due = queue.due().aggregate(count=Count("id"), oldest=Min("due_at"))
    yield gauge("queue_depth", "Jobs that are due and have not started.", due["count"])
    yield age("queue_wait_seconds", "How long the oldest due job has waited.", due["oldest"], never=0)


def lock_gauges() -> Iterator[Metric]:
    held = write_lock.holder()
    meaning = "How long the write lock's holder has had it. No decision is made meanwhile."
    yield counts("write_lock_held_seconds", meaning, "holder", {held.name: round(held.seconds)} if held else {"": 0})


class MetricsView(APIView):
    read_roles = AUDITORS
    schema = None

    def collect(self) -> Iterator[Metric]:
        for name in settings.METRICS:
            yield from import_string(name)()

    def get(self, request: Request) -> HttpResponse:
        return HttpResponse(generate_latest(self), content_type=CONTENT_TYPE_LATEST)
