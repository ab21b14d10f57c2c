"""The ASGI front of the web server. Only the event loop talks to clients, so a slow one never holds a thread.

It reads each request whole, and then either calls a handler from GATEWAY_ROUTES or runs Django on a thread.
"""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple
from urllib.parse import unquote_to_bytes
from wsgiref.types import WSGIApplication

from django.conf import settings
from django.core.exceptions import SynchronousOnlyOperation
from django.core.handlers.exception import response_for_exception
from django.core.handlers.wsgi import WSGIRequest
from django.http import HttpRequest, HttpResponseBase
from django.utils.module_loading import import_string

from governance.errors import TooLarge
from governance.web import threads
from governance.web.failures import error_body

MAX_BODY_BYTES = 66 * 2**20  # above every view's own limit, so that those give the better message
IDLE_SECONDS = 60  # between two pieces of a request or an answer
CHUNK = 2**18  # also the most of a body that stays in memory
PROBES = ("/healthz", "/readyz", "/metrics")

Environ = dict[str, Any]
Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Handler = Callable[[Environ], Awaitable[HttpResponseBase | None]]  # None leaves the request to Django


class Answer(NamedTuple):
    status: int
    headers: Iterable[tuple[str, str]]
    body: bytes | Iterator[bytes]


class Gateway:
    def __init__(self, django: WSGIApplication) -> None:
        self.django = django
        self.routes: dict[str, Handler] = {path: import_string(name) for path, name in settings.GATEWAY_ROUTES.items()}

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        environ = _environ(scope)
        try:
            await _read_body(environ, receive)
            await _write(await self._answer(environ), send)
        except TooLarge as error:
            body = json.dumps(error_body("invalid", str(error))).encode()
            await _write(Answer(413, [("Content-Type", "application/json")], body), send)
        except (TimeoutError, ConnectionError):
            pass  # the client stalled or left
        finally:
            environ["wsgi.input"].close()

    async def _answer(self, environ: Environ) -> Answer:
        path = environ["PATH_INFO"]
        for start, handler in self.routes.items():
            if path.startswith(start):
                try:
                    response = await handler(environ)
                except Exception as error:
                    response = response_for_exception(request_of(environ), error)
                if response is not None:
                    return _answer_of(response)
        return await threads.run(threads.PROBES if path in PROBES else threads.PAGES, lambda: self._ask_django(environ))

    def _ask_django(self, environ: Environ) -> Answer:
        """Returns Django's whole answer. A streamed one is read here, since it may need this thread's connection."""
        head: list[Any] = []
        environ["wsgi.input"].seek(0)
        pieces: Any = self.django(environ, lambda *started: head.extend(started))  # type: ignore[arg-type]
        body = SpooledTemporaryFile(CHUNK)  # noqa: SIM115 (closed when it has been sent)
        try:
            for piece in pieces:
                body.write(piece)
        finally:
            pieces.close()
        size = body.tell()
        body.seek(0)
        return Answer(int(head[0][:3]), head[1], b"".join(_chunks(body)) if size <= CHUNK else _chunks(body))


def request_of(environ: Environ) -> HttpRequest:
    environ["wsgi.input"].seek(0)
    return WSGIRequest(environ)


async def from_memory(view: Callable[[HttpRequest], HttpResponseBase], environ: Environ) -> HttpResponseBase:
    """Calls a view that usually needs no database, and that changes nothing before it does need it.

    It runs on the event loop. Django refuses a query there, and the view then starts again on a thread.
    """
    if int(environ["CONTENT_LENGTH"]) <= 16_384:  # parsing more would hold up the loop
        try:
            return view(request_of(environ))
        except SynchronousOnlyOperation:
            pass
    return await threads.run(threads.DOWNLOADS, lambda: view(request_of(environ)))


def _environ(scope: Message) -> Environ:
    environ: Environ = {
        "REQUEST_METHOD": scope["method"],
        "PATH_INFO": unquote_to_bytes(scope["raw_path"]).decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_NAME": scope["server"][0],
        "SERVER_PORT": str(scope["server"][1]),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "REMOTE_ADDR": scope["client"][0],
        "wsgi.url_scheme": scope["scheme"],
        "wsgi.errors": sys.stderr,
        "wsgi.input": BytesIO(),
    }
    for name, value in scope["headers"]:
        if b"_" not in name:  # or X_Forwarded_For could pass for the proxy's X-Forwarded-For
            key, text = f"HTTP_{name.decode().upper().replace('-', '_')}", value.decode("latin-1")
            environ[key] = f"{environ[key]}{'; ' if name == b'cookie' else ','}{text}" if key in environ else text
    environ["CONTENT_TYPE"] = environ.pop("HTTP_CONTENT_TYPE", "")
    return environ


async def _read_body(environ: Environ, receive: Receive) -> None:
    """Fills `wsgi.input`. A chunked body gets a length, without which Django would read it as empty."""
    size, declared = 0, int(environ.pop("HTTP_CONTENT_LENGTH", "0").partition(",")[0])
    more = bool(environ.pop("HTTP_TRANSFER_ENCODING", "") or declared)
    if more and not 0 < declared <= CHUNK:
        environ["wsgi.input"] = SpooledTemporaryFile(CHUNK)  # noqa: SIM115 (closed when the request ends)
    while more:
        if max(size, declared) > MAX_BODY_BYTES:
            raise TooLarge(f"The body is over the limit of {MAX_BODY_BYTES:,} bytes.")
        async with asyncio.timeout(IDLE_SECONDS):
            message = await receive()
        if message["type"] != "http.request":
            raise ConnectionError
        size += environ["wsgi.input"].write(message.get("body", b""))
        more = message.get("more_body", False)
    if size < declared:
        raise ConnectionError
    environ["CONTENT_LENGTH"] = str(size)


def _answer_of(response: Any) -> Answer:
    return Answer(response.status_code, response.items(), iter(response) if response.streaming else response.content)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while chunk := file.read(CHUNK):
            yield chunk


async def _write(answer: Answer, send: Send) -> None:
    headers = [(name.lower().encode(), value.strip().encode("latin-1")) for name, value in answer.headers]
    await send({"type": "http.response.start", "status": answer.status, "headers": headers})
    if isinstance(answer.body, bytes):
        return await send({"type": "http.response.body", "body": answer.body})
    for chunk in answer.body:
        async with asyncio.timeout(IDLE_SECONDS):
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
    return await send({"type": "http.response.body"})
