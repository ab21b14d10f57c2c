"""Answers the fleet's two frequent requests before the middleware that only browsers need."""

from django.http import HttpRequest, HttpResponse

from governance.web.http import View
from policies.fleet import views

_EARLY = {"/agent/v1/bundle": views.poll, "/agent/v1/receipt": views.receipt}


def answer_polls(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        view = _EARLY.get(request.path_info)
        if not view:
            return get_response(request)
        response = view(request)
        if response.status_code != 304:
            response["Content-Length"] = len(response.content)  # otherwise the work of the skipped middleware
        return response

    return middleware
