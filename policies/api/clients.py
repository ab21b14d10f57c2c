"""The versions of Claude Code on the fleet, and results of `modgate verify-client`."""

from typing import Any

from rest_framework import mixins, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from agent.settings.versions import parse_version
from governance.api.base import ApiViewSet
from policies.fleet.client_versions import client_versions, record_verification
from policies.models import ClientVerification, Host

MAX_CHECKS = 100


class CheckSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(max_length=200)
    passed = serializers.BooleanField()
    detail = serializers.CharField(max_length=500, allow_blank=True)


class VerificationSerializer(serializers.ModelSerializer[ClientVerification]):
    checks = serializers.ListField(child=CheckSerializer(), min_length=1, max_length=MAX_CHECKS)

    class Meta:
        model = ClientVerification
        fields = ("id", "client_version", "guard", "passed", "checks", "actor", "created_at")
        read_only_fields = ("passed", "actor", "created_at")

    def validate_client_version(self, version: str) -> str:
        if not parse_version(version):
            raise serializers.ValidationError("Give a version such as 2.1.358.")
        return version


class ClientVersionSerializer(serializers.Serializer[Any]):
    version = serializers.CharField(allow_blank=True, help_text="Blank for hosts where no client was found.")
    hosts = serializers.IntegerField()
    hosts_guard_ran = serializers.IntegerField(help_text="Hosts whose last session was a good one in this version.")
    hosts_unprotected = serializers.IntegerField()
    verified = serializers.CharField(help_text="`passed`, `failed`, `not run`, or `outdated` if the guard has changed.")
    verification = VerificationSerializer(allow_null=True, help_text="The newest.")


class ClientVersionViewSet(ApiViewSet):
    serializer_class = ClientVersionSerializer
    filter_backends = ()

    def list(self, request: Request) -> Response:
        """Each version that active hosts have or that was verified, the newest first."""
        rows: Any = client_versions(Host.objects.active())
        return self.get_paginated_response(self.get_serializer(self.paginate_queryset(rows), many=True).data)


class VerificationViewSet(mixins.ListModelMixin, mixins.CreateModelMixin, ApiViewSet):
    queryset = ClientVerification.objects.all()
    serializer_class = VerificationSerializer

    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        """Store what `modgate verify-client --json` printed on another machine."""
        verification = record_verification(self.actor, **self.parsed(VerificationSerializer))
        return Response(VerificationSerializer(verification).data, status.HTTP_201_CREATED)


router = SimpleRouter()
router.register("client-versions", ClientVersionViewSet, basename="api-client-version")
router.register("client-verifications", VerificationViewSet, basename="api-client-verification")
urlpatterns = router.urls
