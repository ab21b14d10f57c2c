"""Answers git on the event loop, from memory."""

from functools import lru_cache, partial

from django.conf import settings
from django.http import HttpResponseBase
from django.urls import Resolver404, resolve

from governance.audit.cache import catch_up
from governance.web.gateway import Environ, from_memory

_resolve = lru_cache(maxsize=16_384)(resolve)


async def git(environ: Environ) -> HttpResponseBase | None:
    if settings.SECURE_SSL_REDIRECT and not environ.get("HTTP_X_FORWARDED_PROTO", "").startswith("https"):
        return None
    try:
        match = _resolve(environ["PATH_INFO"])
    except Resolver404:
        return None
    await catch_up()
    return await from_memory(partial(match.func, **match.kwargs), environ)
