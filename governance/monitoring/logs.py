"""Log lines, as text or JSON, with no secret in them."""

import json
import logging
import re
import time
from datetime import UTC, datetime

from django.http import HttpRequest, HttpResponse

from governance.web.http import View
from scanner.output.text import safe as printable

log = logging.getLogger(__name__)

# Our tokens, logins in addresses, and one-time links.
_SECRET = re.compile(r"\bmg[a-z]+_[\w-]{40,}|(?<=://)[^/\s@]+(?=@)|(?<=/setup/)[^/\s]+|(?<=/welcome/)\d+/[^/\s]+")


def _redact(text: str) -> str:
    return _SECRET.sub("(hidden)", text)


class TextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        # Messages quote scanned content, which must not drive the terminal.
        text = _redact(super().format(record))
        return "\n".join(map(printable, text.split("\n")))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _redact(record.getMessage()),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = _redact(self.formatException(record.exc_info))
        return json.dumps(line)


def log_requests(get_response: View) -> View:
    """Middleware. The query string is left out, since sign-in codes travel in it."""

    def middleware(request: HttpRequest) -> HttpResponse:
        started = time.perf_counter()
        response = get_response(request)
        if log.isEnabledFor(logging.INFO):
            fields = {"status": response.status_code, "ms": round((time.perf_counter() - started) * 1000, 1)}
            log.info("%s %s", request.method, request.path, extra={"fields": fields})
        return response

    return middleware
