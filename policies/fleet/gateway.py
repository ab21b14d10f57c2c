"""Answers the fleet's frequent requests on the event loop. `views.py` says what each answer is."""

import re

from django.http import HttpResponseBase

from governance.keys import hash_token
from governance.web import threads
from governance.web.gateway import Environ, from_memory, request_of
from policies.fleet import views
from policies.fleet.presence import presence
from policies.fleet.receipt_queue import accept_receipt
from policies.fleet.waiting import WaitingRoom

MAX_WAIT_SECONDS = 50  # under the 60 after which most proxies give up
_WAIT = re.compile(r"\bwait=([0-9]{1,4})\b")

room = WaitingRoom()
presence.start = threads.REPORTS.submit  # no poll waits for that write


async def poll(environ: Environ) -> HttpResponseBase:
    """With `Prefer: wait=SECONDS` (RFC 7240), the answer is held back until there is a new bundle."""
    room.watch()
    if (wait := _WAIT.search(environ.get("HTTP_PREFER", ""))) and (etag := views.held_etag(environ)):
        token = environ.get("HTTP_AUTHORIZATION", "").partition(" ")[2].strip()
        await room.wait(hash_token(token), etag, min(int(wait[1]), MAX_WAIT_SECONDS))
    return await from_memory(views.poll, environ)


async def parts(environ: Environ) -> HttpResponseBase:
    return await threads.run(threads.DOWNLOADS, lambda: views.parts(request_of(environ)))


async def receipt(environ: Environ) -> HttpResponseBase:
    response = await from_memory(views.read_receipt, environ)
    if isinstance(response, views.Acknowledgement):
        await accept_receipt(response.host_id, response.receipt)
    return response
