"""Carrying out each form once, however often a double click or a reload sends it.

Django masks the CSRF token anew for each page that it renders. So two posts with the same token, address and values are
one form sent twice, and the same values from a page that was loaded again are a new form.
"""

import hmac
import json
import time
from base64 import urlsafe_b64encode
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import timedelta
from hashlib import file_digest
from typing import Any, cast

from cryptography.fernet import Fernet, InvalidToken
from django.contrib import messages
from django.db import OperationalError, connection
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.template.response import SimpleTemplateResponse
from django.utils import timezone

from governance.console.models import Submission
from governance.errors import Conflict
from governance.write_lock import exclusive

REPLAYED_FOR = timedelta(minutes=15)  # a reply may hold a secret, which a later reload must not show
REMEMBERED_FOR = timedelta(days=7)  # well past the life of the session that could send the form again
WAIT_SECONDS = 30


def once(request: HttpRequest, handle: Callable[[], HttpResponseBase], under_lock: bool = False) -> HttpResponseBase:
    """Return the response of `handle`, or for a repeated form the first one's response and messages.

    A form that failed or was refused is forgotten, so that it can be sent again. With `under_lock`, all of this is one
    transaction, which waits for the write lock only once. Without it, `handle` may be slow, or commit in steps.
    """
    if request.method != "POST" or len(request.POST.get("csrfmiddlewaretoken", "")) != CSRF_TOKEN_LENGTH:
        return handle()
    key, cipher = _identify(request)
    if under_lock:
        with exclusive():
            if submission := Submission.objects.filter(key=key).first():
                return _replay(request, submission, cipher)
            response = handle()
            if reply := _reply_to_keep(request, response, cipher):
                Submission.objects.create(key=key, is_done=True, encrypted_reply=reply)
            return response
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        submission = Submission.objects.filter(key=key).first()
        if submission is None:
            with _turn_to_write():
                submission, is_first = Submission.objects.get_or_create(key=key)
            if is_first:
                return _carry_out(request, handle, submission, cipher)
        if submission.is_done:
            return _replay(request, submission, cipher)
        if time.monotonic() > deadline:
            raise Conflict("This form was already sent, and has not finished. Check the result before you try again.")
        time.sleep(0.1)


def forget_old_submissions() -> None:
    now = timezone.now()
    Submission.objects.filter(created_at__lt=now - REMEMBERED_FOR).delete()
    Submission.objects.filter(created_at__lt=now - REPLAYED_FOR).exclude(encrypted_reply="").update(encrypted_reply="")


def _identify(request: HttpRequest) -> tuple[str, Fernet]:
    """Return the form's key, and the cipher for its reply.

    Both need the page's token, which is stored nowhere. The cipher also needs the session that sent the form.
    """
    uploads = []
    for name, file in request.FILES.items():
        uploads.append((name, file_digest(cast(Any, file).file, "sha256").hexdigest()))
        cast(Any, file).seek(0)
    sent = json.dumps([request.user.pk, request.get_full_path(), sorted(request.POST.lists()), uploads])
    digest = hmac.digest(request.POST["csrfmiddlewaretoken"].encode(), sent.encode(), "sha512")
    secret = hmac.digest(digest[32:], str(request.session.session_key).encode(), "sha256")
    return digest[:32].hex(), Fernet(urlsafe_b64encode(secret))


def _carry_out(
    request: HttpRequest, handle: Callable[[], HttpResponseBase], submission: Submission, cipher: Fernet
) -> HttpResponseBase:
    reply = ""
    try:
        response = handle()
        reply = _reply_to_keep(request, response, cipher)
        return response
    finally:
        # The form's own result must get through. If this fails, a repeat is told that the first has not finished.
        with suppress(OperationalError), _turn_to_write():
            if reply:
                submission.is_done, submission.encrypted_reply = True, reply
                submission.save()
            else:
                submission.delete()


def _turn_to_write() -> AbstractContextManager[None]:
    """Return the write lock on SQLite, whose own lock is not taken in turns, so that a scan cannot keep us out."""
    return exclusive() if connection.vendor == "sqlite" else nullcontext()


def _reply_to_keep(request: HttpRequest, response: HttpResponseBase, cipher: Fernet) -> str:
    """Return the response and its messages, encrypted, or "" for a refusal."""
    if _was_refused(response) or not isinstance(response, HttpResponse):
        return ""
    if isinstance(response, SimpleTemplateResponse):
        response.render()
    reply = {
        "content": response.content.decode("latin-1"),
        "status": response.status_code,
        "headers": dict(response.headers),
        "messages": _waiting_messages(request) if "Location" in response.headers else [],
    }
    return cipher.encrypt(json.dumps(reply).encode()).decode()


def _was_refused(response: HttpResponseBase) -> bool:
    form = (getattr(response, "context_data", None) or {}).get("form")
    return response.status_code >= 400 or bool(form and form.errors)


def _replay(request: HttpRequest, submission: Submission, cipher: Fernet) -> HttpResponse:
    try:
        reply = json.loads(cipher.decrypt(submission.encrypted_reply, int(REPLAYED_FOR.total_seconds())))
    except InvalidToken:
        raise Conflict("This form was already sent, so it was not carried out again.") from None
    # A browser drops the first response of a double click, and may or may not have kept its cookie of messages.
    waiting = _waiting_messages(request)
    for level, text in reply["messages"]:
        if (level, text) not in waiting:
            messages.add_message(request, level, text)
    if "Location" in reply["headers"]:
        return HttpResponseRedirect(reply["headers"]["Location"])
    return HttpResponse(reply["content"].encode("latin-1"), status=reply["status"], headers=reply["headers"])


def _waiting_messages(request: HttpRequest) -> list[tuple[int, str]]:
    """Return the messages that the next page will show, and leave them for it."""
    storage: Any = messages.get_messages(request)
    waiting = [(message.level, str(message)) for message in storage]
    storage.used = False
    return waiting
