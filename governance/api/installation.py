from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from governance.accounts.roles import ADMINS
from governance.api.base import ApiViewSet
from governance.audit.log import save_changes
from governance.events import Event
from governance.installation import Installation


class SettingsSerializer(serializers.ModelSerializer[Installation]):
    nightly_at = serializers.CharField(help_text="A time of day, such as 02:00.")

    class Meta:
        model = Installation
        fields = Installation.FIELDS

    def validate_nightly_at(self, value: str) -> object:
        return serializers.TimeField().run_validation(value)


class SettingsViewSet(ApiViewSet):
    """The installation's settings."""

    serializer_class = SettingsSerializer
    read_roles = ADMINS

    @extend_schema(operation_id="settings_retrieve")
    def retrieve(self, request: Request) -> Response:
        return Response(SettingsSerializer(Installation.load()).data)

    def partial_update(self, request: Request) -> Response:
        save_changes(
            self.actor, Event.SETTINGS_UPDATE, Installation.load(), self.parsed(SettingsSerializer, partial=True)
        )
        return self.retrieve(request)


urlpatterns = [
    path("settings/", SettingsViewSet.as_view({"get": "retrieve", "patch": "partial_update"}), name="api-settings")
]
