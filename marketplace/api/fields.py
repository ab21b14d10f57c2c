"""Fields that several of the review endpoints share."""

from typing import Any

from django.db.models import BigIntegerField
from rest_framework import serializers

from marketplace.models import Marketplace
from scanner.report import Reach


class MarketplaceField(serializers.SlugRelatedField[Marketplace]):
    def __init__(self, **options: Any) -> None:
        if not options.get("read_only"):
            options["queryset"] = Marketplace.objects.all()
        super().__init__(slug_field="name", **options)


class ReachField(serializers.ChoiceField):
    """A reach, which is stored as a rank and shown by name."""

    def __init__(self, **options: Any) -> None:
        super().__init__([reach.value for reach in Reach], read_only=True, **options)

    def to_representation(self, value: Any) -> str:
        return list(Reach)[int(value)].value


class IdField(serializers.IntegerField):
    def __init__(self, **options: Any) -> None:
        super().__init__(min_value=1, max_value=BigIntegerField.MAX_BIGINT, **options)


class InMarketplaceSerializer(serializers.Serializer[Any]):
    marketplace = MarketplaceField(required=False, help_text="The default marketplace when left out.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        """Refuse `?marketplace=` on a decision: lists take it there, but a decision would use the default one."""
        request = self.context.get("request")
        if "marketplace" not in attrs and request and (name := request.query_params.get("marketplace")):
            attrs["marketplace"] = self.fields["marketplace"].run_validation(name)
        return attrs


class ReasonSerializer(serializers.Serializer[Any]):
    reason = serializers.CharField()


class RevokeSerializer(ReasonSerializer):
    message = serializers.CharField(
        required=False, allow_blank=True, help_text="Shown to developers in their sessions, such as what to rotate."
    )
