"""Git's smart HTTP transport (gitprotocol-http(5)), read-only."""

import zlib
from collections.abc import Callable, Container, Iterator
from io import SEEK_END, BytesIO
from typing import BinaryIO

from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.views.decorators.csrf import csrf_exempt

from governance.errors import TooLarge
from governance.web.http import read_body
from marketplace.serving import protocol
from marketplace.serving.packs import open_pack
from marketplace.serving.readers import readable_marketplaces
from marketplace.serving.repositories import Repository, find_catalog, find_release

MAX_BODY = 2**20
CHUNK = 2**18  # the most of a pack that a stalled client keeps in memory
ADVERTISEMENT = "application/x-git-upload-pack-advertisement"
RESULT = "application/x-git-upload-pack-result"
# A shared cache must not answer for us, or it would outlive a revocation.
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


@csrf_exempt
def smart_http(
    request: HttpRequest, marketplace: str, endpoint: str, plugin: str = "", digest: str = ""
) -> HttpResponseBase:
    if plugin:
        return serve(request, endpoint, lambda readable: find_release(readable, marketplace, plugin, digest))
    return serve(request, endpoint, lambda readable: find_catalog(readable, marketplace))


def serve(request: HttpRequest, endpoint: str, find: Callable[[Container[int]], Repository | None]) -> HttpResponseBase:
    """`find` is given the ids of the marketplaces that the caller may read."""
    readable = readable_marketplaces(request)
    if readable is None:
        response = _refuse(401, "Send a Modgate token, as a Bearer token or as the password.")
        response["WWW-Authenticate"] = 'Basic realm="Modgate"'
        return response
    repository = find(readable)
    if repository is None:
        return _refuse(404, "There is no such marketplace or approved release for this token.")

    service = request.META.get("QUERY_STRING", "").removeprefix("service=") if endpoint == "info/refs" else endpoint
    if service != "git-upload-pack":
        return _refuse(403, "This repository is read-only, and served by git's smart protocol alone.")
    method = "GET" if endpoint == "info/refs" else "POST"
    if request.method != method:
        response = _refuse(405, f"Use {method}.")
        response["Allow"] = method
        return response

    version = 2 if "version=2" in request.META.get("HTTP_GIT_PROTOCOL", "").split(":") else 0
    if endpoint == "info/refs":
        return _respond(protocol.advertise(repository.commit, version), ADVERTISEMENT)
    try:
        reply = protocol.answer(repository.commit, version, _inflated_body(request))
    except TooLarge as error:
        return _refuse(413, str(error))
    except (protocol.ProtocolError, zlib.error, OSError) as error:
        return _refuse(400, f"This is not a git request: {error}")
    return _send_pack(repository, reply) if reply.with_pack else _respond(reply.head, RESULT)


def _inflated_body(request: HttpRequest) -> bytes:
    body = read_body(request, MAX_BODY)
    if request.META.get("HTTP_CONTENT_ENCODING") in ("gzip", "x-gzip"):
        inflated = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16).decompress(body, MAX_BODY + 1)
        return read_body(BytesIO(inflated), MAX_BODY)
    return body


def _send_pack(repository: Repository, reply: protocol.Reply) -> HttpResponseBase:
    if reply.sideband:
        pack = open_pack(f"{repository.commit}.sideband", lambda: protocol.in_sideband(repository.build_pack()))
    else:
        pack = open_pack(f"{repository.commit}.pack", repository.build_pack)
    size = pack.seek(0, SEEK_END)
    pack.seek(0)
    if size <= CHUNK:
        with pack:
            return _respond(reply.head + pack.read(), RESULT)
    return StreamingHttpResponse(_stream(reply.head, pack), content_type=RESULT, headers=HEADERS)


def _stream(head: bytes, pack: BinaryIO) -> Iterator[bytes]:
    with pack:
        yield head
        while chunk := pack.read(CHUNK):
            yield chunk


def _respond(content: bytes, content_type: str, status: int = 200) -> HttpResponse:
    headers = {**HEADERS, "Content-Length": str(len(content))}
    return HttpResponse(content, content_type=content_type, status=status, headers=headers)


def _refuse(status: int, message: str) -> HttpResponse:
    """Git shows a plain-text body to the user."""
    return _respond(f"{message}\n".encode(), "text/plain; charset=utf-8", status)
