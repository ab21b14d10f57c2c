"""Probes for load balancers, and metrics for Prometheus."""

import logging
from collections.abc import Callable

from django.core.cache import cache
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.response import SimpleTemplateResponse
from django.urls import path
from django.views.decorators.http import require_safe

from governance.installation import Installation
from governance.monitoring.metrics import MetricsView
from governance.web.http import View
from governance.write_lock import stuck_holder

log = logging.getLogger(__name__)


@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


@require_safe
def readyz(request: HttpRequest) -> JsonResponse:
    """Only the database decides. Without Redis, or with a stuck write lock, hosts are still served."""
    checks = {"database": _probe(Installation.objects.exists), "cache": _probe(lambda: cache.get("ready"))}
    ready = checks["database"] == "ok"
    if ready and (stuck := stuck_holder()):
        checks["writes"] = f"blocked: one process has held the write lock for {stuck.seconds:.0f} s"
    status = "unavailable" if not ready else "ok" if set(checks.values()) == {"ok"} else "degraded"
    return JsonResponse({"status": status, **checks}, status=200 if ready else 503)


def _probe(check: Callable[[], object]) -> str:
    try:
        check()
    except Exception as error:
        log.warning("A readiness check failed: %s", error)
        return "failing"
    return "ok"


_PROBES: dict[str, View] = {"healthz": healthz, "readyz": readyz, "metrics": MetricsView.as_view()}
urlpatterns = [path(name, view, name=name) for name, view in _PROBES.items()]


def answer_probes(get_response: View) -> View:
    """Middleware. Probes call a node by its own address, so they skip the host name check and the HTTPS redirect."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = _PROBES.get(request.path_info[1:], get_response)(request)
        return response.render() if isinstance(response, SimpleTemplateResponse) else response

    return middleware
