"""Error responses outside any view: the API's error shape for the API, a page for people."""

import sys
from typing import Any

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from redis import RedisError

from governance.web.http import View
from governance.write_lock import Busy


def error_body(code: str, detail: str, errors: dict[str, list[str]] | None = None) -> dict[str, Any]:
    return {"code": code, "detail": detail, "errors": errors or {}}


def failure(request: HttpRequest, status: int, code: str, title: str, detail: str) -> HttpResponse:
    if request.path.startswith(("/api/", "/agent/")):
        return JsonResponse(error_body(code, detail), status=status)
    # Rendered without the request, so that it needs neither a session nor the database.
    return HttpResponse(render_to_string("console/error.html", {"title": title, "detail": detail}), status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    detail = "The request is malformed, too large, or for a host name other than the one in MODGATE_URL."
    return failure(request, 400, "invalid", "Bad request", detail)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return failure(request, 403, "permission_denied", "Not allowed", str(exception) or "You may not do this.")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    detail = "This form is out of date or came from another site. Go back, reload the page and try again."
    return failure(request, 403, "permission_denied", "Not sent", detail)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return failure(request, 404, "not_found", "Not found", "There is nothing at this address.")


def server_error(request: HttpRequest) -> HttpResponse:
    if isinstance(busy := sys.exception(), Busy):
        return failure(request, 503, "unavailable", "Not available", str(busy))
    if isinstance(sys.exception(), OperationalError | InterfaceError | RedisError):
        detail = "The database or Redis is away, busy or out of space. Try again shortly."
        return failure(request, 503, "unavailable", "Not available", detail)
    return failure(request, 500, "server_error", "Something went wrong", "The server's log has the cause.")


def refuse_nul(get_response: View) -> View:
    """Middleware. PostgreSQL cannot compare text with a NUL in it, and no address of ours holds one."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            return failure(request, 400, "invalid", "Bad request", "The address holds a NUL character.")
        return get_response(request)

    return middleware
