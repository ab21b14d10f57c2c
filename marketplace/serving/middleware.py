"""Answers git before the middleware that only browsers need."""

from functools import lru_cache

from django.http import HttpRequest, HttpResponse
from django.urls import Resolver404, resolve

from governance.web.http import View

_resolve = lru_cache(maxsize=1024)(resolve)


def answer_git(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        if not request.path_info.startswith("/git/"):
            return get_response(request)
        try:
            match = _resolve(request.path_info)
        except Resolver404:
            return get_response(request)
        response: HttpResponse = match.func(request, *match.args, **match.kwargs)
        return response

    return middleware
