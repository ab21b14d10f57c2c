"""Host groups, and what is done to a group's policy as a whole."""

from dataclasses import asdict
from typing import Any

from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from governance.accounts.roles import ADMINS
from governance.api.base import ApiViewSet
from policies.api.revisions import BasedSerializer, PolicyRevisionSerializer
from policies.bundles import exports
from policies.groups import groups, revisions
from policies.groups.filters import GroupFilter
from policies.groups.guard_rollouts import draft_new_guard
from policies.groups.schema import GroupSerializer
from policies.models import HostGroup
from policies.policy.schema import PolicySerializer, revised


class HostGroupSerializer(serializers.ModelSerializer[HostGroup]):
    policy = PolicySerializer(source="policy.to_document", read_only=True)
    revision = serializers.IntegerField(source="revision_id", read_only=True, help_text="The live revision's id.")
    candidate = serializers.IntegerField(
        source="candidate_id", read_only=True, allow_null=True, help_text="The id of the revision that is rolling out."
    )
    serial = serializers.IntegerField(source="bundle.serial", read_only=True)
    epoch = serializers.IntegerField(source="bundle.epoch", read_only=True)
    guard = serializers.CharField(source="revision.guard", read_only=True, help_text="That of the live revision.")
    host_count = serializers.IntegerField(read_only=True)
    warnings = serializers.ListField(child=serializers.CharField(), read_only=True)

    class Meta:
        model = HostGroup
        fields = read_only_fields = (
            *("id", "name", "description", "host_count", "policy", "revision", "candidate", "rollout_percent"),
            *("guard", "serial", "epoch", "warnings", "publish_error", "created_at"),
        )


class DraftSerializer(BasedSerializer):
    policy = PolicySerializer(
        help_text="The fields to replace. The others stay as in the revision that is rolling out, or else the live one."
    )
    note = serializers.CharField(max_length=200, default="", allow_blank=True)


class RolloutSerializer(BasedSerializer):
    percent = serializers.IntegerField(min_value=1, max_value=100)


class RollbackSerializer(BasedSerializer):
    to = serializers.IntegerField(
        required=False, help_text="The number of the revision that you expect to return to. Makes a retry safe."
    )


class ExportFormatSerializer(serializers.Serializer[Any]):
    kind = serializers.CharField()
    filename = serializers.CharField()
    delivery = serializers.CharField()


class ExportsSerializer(serializers.Serializer[Any]):
    formats = ExportFormatSerializer(many=True)
    hosts_lack = serializers.ListField(child=serializers.CharField())


class GroupViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ApiViewSet):
    queryset = groups.overview()
    serializer_class = HostGroupSerializer
    filterset_class = GroupFilter
    ordering_fields = ("id", "name", "host_count")

    def _shown(self, group: HostGroup, status: int = 200) -> Response:
        return Response(HostGroupSerializer(self.get_queryset().get(pk=group.pk)).data, status=status)

    @extend_schema(request=GroupSerializer, responses={201: HostGroupSerializer})
    def create(self, request: Request) -> Response:
        """Make a group. It starts by enforcing the default marketplace."""
        group = groups.create_group(self.actor, **self.parsed(GroupSerializer))
        return self._shown(group, 201)

    @extend_schema(request=GroupSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        group = self.get_object()
        groups.update_group(self.actor, group, **self.parsed(GroupSerializer, partial=True))
        return self._shown(group)

    def destroy(self, request: Request, pk: str) -> Response:
        """Delete a group that has no hosts."""
        groups.delete_group(self.actor, self.get_object())
        return Response(status=204)

    @extend_schema(request=DraftSerializer, responses={201: PolicyRevisionSerializer})
    @action(detail=True, methods=["post"], url_path="revisions", url_name="revisions")
    def draft(self, request: Request, pk: str) -> Response:
        """Draft a revision of the policy. No host gets it until it is published."""
        group, body = self.get_object(), self.parsed(DraftSerializer)
        start = group.newest_revision
        policy = revised(start.policy, body["policy"])
        revision = revisions.draft(self.actor, group, policy, body["note"], body.get("base", start.pk))
        return Response(PolicyRevisionSerializer(revision).data, status=201)

    @extend_schema(request=None, responses={201: PolicyRevisionSerializer})
    @action(detail=True, methods=["post"])
    def guard(self, request: Request, pk: str) -> Response:
        """Draft a revision that changes only the guard, to the one that comes with this Modgate."""
        return Response(PolicyRevisionSerializer(draft_new_guard(self.actor, self.get_object())).data, status=201)

    @extend_schema(request=RolloutSerializer)
    @action(detail=True, methods=["post"])
    def rollout(self, request: Request, pk: str) -> Response:
        """Widen or narrow the rollout that is under way. 100 finishes it."""
        group = self.get_object()
        revisions.roll_out(self.actor, group, **self.parsed(RolloutSerializer))
        return self._shown(group)

    @extend_schema(request=RollbackSerializer)
    @action(detail=True, methods=["post"])
    def rollback(self, request: Request, pk: str) -> Response:
        """End the rollout, or else return to the revision before. Revocations still hold."""
        group, body = self.get_object(), self.parsed(RollbackSerializer)
        revisions.roll_back(self.actor, group, body.get("to"), body.get("base"))
        return self._shown(group)

    @extend_schema(responses=ExportsSerializer, operation_id="groups_exports_list")
    @action(detail=True, url_path="exports", url_name="exports")
    def list_exports(self, request: Request, pk: str) -> Response:
        """The exports for hosts without an agent, and what those hosts lack."""
        formats = [{"kind": kind, **asdict(item)} for kind, item in exports.FORMATS.items()]
        lacks = exports.what_hosts_lack(self.get_object())
        return Response(ExportsSerializer({"formats": formats, "hosts_lack": lacks}).data)

    @extend_schema(
        parameters=[OpenApiParameter("kind", str, OpenApiParameter.PATH, enum=list(exports.FORMATS))],
        responses={
            (200, item.content_type): OpenApiTypes.OBJECT if "json" in item.content_type else OpenApiTypes.BINARY
            for item in exports.FORMATS.values()
        },
    )
    @action(detail=True, url_path=f"exports/(?P<kind>{'|'.join(exports.FORMATS)})", read_roles=ADMINS)
    def export(self, request: Request, pk: str, kind: str) -> HttpResponse:
        """The file itself. It holds the group's git token, so it is for admins."""
        return exports.download(self.actor, self.get_object(), kind)

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"], url_path="rotate-export-token")
    def rotate_export_token(self, request: Request, pk: str) -> Response:
        """Replace the git token in exports. Hosts with an earlier export can no longer fetch."""
        groups.rotate_export_token(self.actor, self.get_object())
        return Response(status=204)


router = SimpleRouter()
router.register("groups", GroupViewSet, basename="api-group")
urlpatterns = router.urls
