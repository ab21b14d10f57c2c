"""What every API view set builds on."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from rest_framework.exceptions import APIException, ValidationError
from rest_framework.request import Request
from rest_framework.serializers import BaseSerializer, Serializer
from rest_framework.viewsets import GenericViewSet

from governance.accounts.models import User
from governance.accounts.roles import ADMINS, STAFF, Roles


class LengthRequired(APIException):
    status_code = 411
    default_code = "length_required"
    default_detail = "Send the body with a Content-Length header, not in chunks."


class ApiViewSet(GenericViewSet[Any]):
    read_roles: Roles = STAFF
    write_roles: Roles = ADMINS
    ordering_fields: Sequence[str] = ("id",)
    lookup_value_regex = "[0-9]{1,18}"

    @property
    def actor(self) -> User:
        return cast(User, self.request.user)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        # Django would read such a body as empty, and the request would go ahead on its defaults.
        if "HTTP_TRANSFER_ENCODING" in request.META and not request.META.get("CONTENT_LENGTH"):
            raise LengthRequired

    def get_serializer(self, *args: Any, **kwargs: Any) -> BaseSerializer[Any]:
        return _without_unknown_fields(super().get_serializer(*args, **kwargs))

    def parsed(self, serializer_class: type[BaseSerializer[Any]], **options: Any) -> dict[str, Any]:
        """Return the request's body, validated."""
        serializer = serializer_class(data=self.request.data, context=self.get_serializer_context(), **options)
        _without_unknown_fields(serializer).is_valid(raise_exception=True)
        return dict(serializer.validated_data)

    def query(self, serializer_class: type[Serializer[Any]]) -> dict[str, Any]:
        """Return the query string, validated."""
        serializer = serializer_class(data=self.request.query_params)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)


def _without_unknown_fields(serializer: BaseSerializer[Any]) -> BaseSerializer[Any]:
    """Refuse fields that the serializer does not know. DRF ignores them, so a misspelt one would seem saved."""
    sent = getattr(serializer, "initial_data", None)
    if isinstance(sent, Mapping) and isinstance(serializer, Serializer):
        unknown = sorted(set(sent) - set(serializer.fields))
        if unknown:
            raise ValidationError({name[:100]: "There is no such field." for name in unknown[:20]})
    return serializer
