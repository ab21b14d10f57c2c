from typing import Any

from rest_framework import mixins, serializers
from rest_framework.generics import get_object_or_404
from rest_framework.routers import SimpleRouter

from governance.accounts.roles import REVIEWERS
from governance.api.base import ApiViewSet
from marketplace.api.fields import IdField
from marketplace.filters import CommentFilter
from marketplace.models import Comment, Release
from marketplace.review.comments import add_comment


class CommentSerializer(serializers.ModelSerializer[Comment]):
    release = IdField(source="release_id")

    class Meta:
        model = Comment
        fields = ["id", "release", "author", "text", "path", "line", "created_at"]
        read_only_fields = ["author", "created_at"]


class CommentViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.CreateModelMixin, ApiViewSet):
    queryset = Comment.objects.all()
    serializer_class = CommentSerializer
    filterset_class = CommentFilter
    write_roles = REVIEWERS

    def perform_create(self, serializer: serializers.BaseSerializer[Any]) -> None:
        fields = dict(serializer.validated_data)
        release = get_object_or_404(Release.objects.all(), pk=fields.pop("release_id"))
        serializer.instance = add_comment(self.actor, release, **fields)


router = SimpleRouter()
router.register("comments", CommentViewSet, basename="api-comment")
urlpatterns = router.urls
