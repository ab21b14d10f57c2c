"""What the API, the console, git and the agent's endpoints share of HTTP."""

from collections.abc import Callable
from typing import IO

from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header

from governance.errors import TooLarge

View = Callable[[HttpRequest], HttpResponse]


def credentials(request: HttpRequest, scheme: str = "bearer") -> str | None:
    """What the Authorization header holds, or None if it is missing or has another scheme."""
    header: str = request.META.get("HTTP_AUTHORIZATION", "")
    given, _, value = header.partition(" ")
    return value.strip() if given.lower() == scheme else None


def read_body(stream: IO[bytes] | HttpRequest, limit: int) -> bytes:
    body = stream.read(limit + 1)
    if len(body) > limit:
        raise TooLarge(f"The body is over the limit of {limit:,} bytes.")
    return body


def attachment(filename: str) -> dict[str, str]:
    """The header that makes a response a download."""
    return {"Content-Disposition": content_disposition_header(True, filename) or "attachment"}
