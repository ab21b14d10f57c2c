"""What Prometheus is told of scans and reviews."""

import math
from collections.abc import Iterator

from django.db.models import Max
from prometheus_client.core import Metric

from governance.monitoring.metrics import age, gauge
from marketplace.models import Review, ScanRun, Source, State


def gauges() -> Iterator[Metric]:
    whole_runs = ScanRun.objects.dated_plausibly().filter(state=ScanRun.State.FINISHED, source_ids__isnull=True)
    finished_at = whole_runs.aggregate(last=Max("finished_at"))["last"]
    yield age("scan_age_seconds", "Time since a scan of every source finished.", finished_at, never=math.inf)
    failing = Source.objects.active().filter(status=Source.Status.FAILED)
    yield gauge("sources_failing", "Sources whose last fetch failed.", failing.count())
    yield gauge("reviews_pending", "Releases that wait for review.", Review.objects.filter(state=State.PENDING).count())
