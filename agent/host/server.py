"""The agent's requests to the server."""

import gzip
import http.client
import io
import ipaddress
import json
import ssl
import time
import urllib.error
import urllib.request
import zlib
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from agent import __version__
from agent.errors import AgentError
from agent.protocol.bundle import MAX_ANSWER_BYTES
from agent.protocol.report import clean_text

SOCKET_TIMEOUT = 15
DOWNLOAD_TIMEOUT = 300


class ServerError(AgentError):
    """The server could not be reached, or refused."""


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    etag: str

    def fields(self, *names: str) -> dict[str, str]:
        try:
            document = json.loads(self.body)
            return {name: str(document[name]) for name in names}
        except (ValueError, KeyError, TypeError, RecursionError):
            raise ServerError("The answer did not come from a Modgate server. Check the URL and any proxy.") from None


def check_url(url: str) -> str:
    """The URL without its last slash, if tokens may be sent to it."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isascii()
    except ValueError:
        valid = False
    if not valid or "@" in parts.netloc or parts.query or parts.fragment:
        raise AgentError("The server's address must look like https://modgate.example.com, with no credentials.")
    if parts.scheme == "http" and not _is_loopback(url):
        raise AgentError(f"Plain HTTP is accepted on loopback only. Use https:// for {parts.hostname}.")
    return url.rstrip("/")


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@cache
def _opener(url: str, ca_certificates: str) -> urllib.request.OpenerDirector:
    """Has no redirect handler, which would carry the token to another address."""
    opener = urllib.request.OpenerDirector()
    if not _is_loopback(url):
        opener.add_handler(urllib.request.ProxyHandler())
    if urlsplit(url).scheme == "http":
        opener.add_handler(urllib.request.HTTPHandler())
        return opener
    try:
        opener.add_handler(
            urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=ca_certificates or None))
        )
    except ssl.SSLError:
        raise AgentError("The CA file holds no readable PEM certificate.") from None
    return opener


class Server:
    def __init__(self, url: str, token: str, ca_certificates: str = "") -> None:
        self.url = check_url(url)
        self._token = token
        self._opener = _opener(self.url, ca_certificates)

    def poll(self, etag: str, fresh: bool) -> Reply | None:
        """The bundle that this host should have, or None if it is the one with this ETag."""
        headers = {"If-None-Match": etag, "Cache-Control": "no-cache" if fresh else ""}
        reply = self._request("bundle", None, {name: value for name, value in headers.items() if value})
        return None if reply.status == 304 else reply

    def post(self, endpoint: str, body: dict[str, Any] | bytes) -> Reply:
        data = body if isinstance(body, bytes) else json.dumps(body, ensure_ascii=False).encode()
        return self._request(endpoint, data, {"Content-Type": "application/json"})

    def _request(self, endpoint: str, data: bytes | None, headers: dict[str, str]) -> Reply:
        headers |= {
            "Authorization": f"Bearer {self._token}",
            "Accept-Encoding": "gzip",
            "User-Agent": f"modgate-agent/{__version__}",
        }
        request = urllib.request.Request(f"{self.url}/agent/v1/{endpoint}", data, headers)
        try:
            with self._opener.open(request, timeout=SOCKET_TIMEOUT) as response:
                reply = Reply(response.status, _read(response), response.headers.get("ETag", ""))
        except (OSError, http.client.HTTPException, EOFError, zlib.error) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            hint = " For a private CA, enrol with --ca-file." if isinstance(cause, ssl.SSLCertVerificationError) else ""
            raise ServerError(f"Cannot reach {self.url}: {clean_text(str(cause), 200)}.{hint}") from error
        if reply.status not in (200, 304):
            raise ServerError(f"{self.url} answered {reply.status}: {_explanation(reply)}")
        return reply


def _read(response: http.client.HTTPResponse) -> bytes:
    deadline, body = time.monotonic() + DOWNLOAD_TIMEOUT, bytearray()
    while len(body) <= MAX_ANSWER_BYTES and (chunk := response.read1(65536)):
        if time.monotonic() > deadline:
            raise TimeoutError("the download is too slow")
        body += chunk
    data = bytes(body)
    if len(data) <= MAX_ANSWER_BYTES:
        if response.length:
            raise EOFError("the connection closed early")
        if response.headers.get("Content-Encoding") == "gzip":
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_ANSWER_BYTES + 1)
    if len(data) > MAX_ANSWER_BYTES:
        raise ServerError(f"The server's answer is over {MAX_ANSWER_BYTES:,} bytes.")
    return data


def _explanation(reply: Reply) -> str:
    if 300 <= reply.status < 400:
        return "a redirect, which the agent does not follow. Enrol with the server's final address."
    try:
        return clean_text(reply.fields("detail")["detail"], 300)
    except ServerError:
        return http.client.responses.get(reply.status, "an unknown status")
