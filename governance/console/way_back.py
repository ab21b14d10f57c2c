"""Finding the page that a button was on, after a refusal or after signing in again."""

from pathlib import PurePosixPath
from urllib.parse import urlsplit, urlunsplit

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.urls import is_valid_path
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRedirect


def previous_page(request: HttpRequest) -> str:
    """Return the address of the page that sent the request, or failing that of the nearest page above it.

    For example, a post to /tokens/7/revoke/ without a Referer gives /tokens/.
    """
    referer = request.headers.get("Referer", "")
    is_ours = url_has_allowed_host_and_scheme(referer, request.get_host())
    address = urlsplit(referer if is_ours else request.get_full_path())
    if _is_page(address.path):
        return urlunsplit(("", "", address.path, address.query, ""))
    return next((f"{path}/" for path in PurePosixPath(address.path).parents if _is_page(f"{path}/")), "/")


def to_sign_in(request: HttpRequest) -> HttpResponse:
    if "HX-Request" in request.headers:
        return HttpResponseClientRedirect(redirect_to_login(previous_page(request)).url)
    return redirect_to_login(previous_page(request) if request.method == "POST" else request.get_full_path())


def _is_page(path: str) -> bool:
    match = is_valid_path(path)
    return bool(match and hasattr(getattr(match.func, "view_class", None), "get"))
