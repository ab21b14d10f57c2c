from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from governance.accounts import links, people
from governance.accounts.filters import UserFilter
from governance.accounts.models import User
from governance.accounts.roles import AUDITORS, EVERYONE
from governance.api.base import ApiViewSet


class PersonSerializer(serializers.ModelSerializer[User]):
    email = serializers.CharField(max_length=254, required=False, allow_blank=True)
    has_password_link = serializers.BooleanField(read_only=True, help_text="Changing their email ends the link.")

    class Meta:
        model = User
        fields = ["id", "username", "email", "role", "is_active", "last_login", "has_password_link"]
        read_only_fields = ["last_login"]
        extra_kwargs: dict[str, Any] = {"username": {"validators": []}}  # the service checks it, under its lock


class PersonChangeSerializer(PersonSerializer):
    class Meta:
        model = User
        fields = ["email", "role", "is_active", "has_password_link"]


class LinkSerializer(serializers.Serializer[Any]):
    link = serializers.CharField(help_text="Works once, for three days.")


class PersonViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ApiViewSet):
    """Accounts. They are deactivated, never deleted."""

    queryset = User.objects.all()
    serializer_class = PersonSerializer
    filterset_class = UserFilter
    ordering_fields = ("id", "username", "role", "last_login")
    read_roles = AUDITORS

    def create(self, request: Request) -> Response:
        return Response(PersonSerializer(people.add(self.actor, self.parsed(PersonSerializer))).data, status=201)

    @extend_schema(request=PersonChangeSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        user = self.get_object()
        people.update(self.actor, user, self.parsed(PersonChangeSerializer, partial=True))
        return Response(PersonSerializer(user).data)

    @action(detail=False, read_roles=EVERYONE)
    def me(self, request: Request) -> Response:
        """The owner of the token."""
        return Response(PersonSerializer(self.actor).data)

    @extend_schema(request=None, responses=LinkSerializer)
    @action(detail=True, methods=["post"])
    def invite(self, request: Request, pk: str) -> Response:
        """Make a link with which they set a password. Their earlier links stop working."""
        return Response({"link": links.password_link(self.actor, self.get_object())})

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"], url_path="reset-mfa")
    def reset_mfa(self, request: Request, pk: str) -> Response:
        """Remove their second factor, and end their sessions."""
        people.reset_mfa(self.actor, self.get_object())
        return Response(status=204)

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"], url_path="end-sessions")
    def end_sessions(self, request: Request, pk: str) -> Response:
        """Sign them out in every browser. Their tokens go on working."""
        people.end_sessions(self.actor, self.get_object())
        return Response(status=204)


router = SimpleRouter()
router.register("people", PersonViewSet, basename="api-people")
urlpatterns = router.urls
