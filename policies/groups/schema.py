"""Checks a group's own fields, for the API and for `modgate apply`."""

from rest_framework import serializers

from policies.models import group_name
from policies.policy.schema import StrictSerializer


class GroupSerializer(StrictSerializer):
    name = serializers.CharField(max_length=64, validators=[group_name])
    description = serializers.CharField(max_length=200, required=False, allow_blank=True)
