"""The API's one error shape."""

from collections.abc import Iterator
from typing import Any

from django.core import exceptions as django_errors
from django.http import Http404
from rest_framework import exceptions, serializers
from rest_framework.response import Response
from rest_framework.views import exception_handler

from governance.errors import Conflict, Refused
from governance.web.failures import error_body


class ErrorSerializer(serializers.Serializer[Any]):
    code = serializers.CharField(help_text="A stable name for the kind of error.")
    detail = serializers.CharField(help_text="A sentence that names the cause.")
    errors = serializers.DictField(  # type: ignore[assignment]
        child=serializers.ListField(child=serializers.CharField()), help_text="Messages by field, for invalid input."
    )


class _Conflict(exceptions.APIException):
    status_code = 409
    default_code = "conflict"


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    error = _as_api_error(error)
    response = exception_handler(error, context)
    if response is None or not isinstance(error, exceptions.APIException):
        return None
    if isinstance(error, exceptions.ValidationError):
        by_field: dict[str, list[str]] = {}
        for field, message in messages_by_field(error.detail, ""):
            by_field.setdefault(field, []).append(message)
        detail = " ".join(f"{field}: {m}" if field else m for field, messages in by_field.items() for m in messages)
        by_field.pop("", None)
        response.data = error_body("invalid", detail, by_field)
    else:
        response.data = error_body(str(error.get_codes()), str(error.detail))
    return response


def _as_api_error(error: Exception) -> Exception:
    match error:
        case Conflict():
            return _Conflict(str(error))
        case Refused():
            return exceptions.ValidationError(str(error))
        case django_errors.ValidationError():
            return exceptions.ValidationError(serializers.as_serializer_error(error))
        case django_errors.PermissionDenied():
            return exceptions.PermissionDenied(*error.args)
        case Http404():
            return exceptions.NotFound(*error.args)
    return error


def messages_by_field(detail: Any, field: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(detail, dict):
        for name, inner in detail.items():
            yield from messages_by_field(inner, field if name == "non_field_errors" else f"{field}.{name}".lstrip("."))
    elif isinstance(detail, list):
        for inner in detail:
            yield from messages_by_field(inner, field)
    else:
        yield field, str(detail)
