import django_filters as filters

from governance.accounts.models import Token, User


class UserFilter(filters.FilterSet):  # type: ignore[misc]
    q = filters.CharFilter("username", "icontains", label="Name")

    class Meta:
        model = User
        fields = ["q", "role", "is_active"]


class TokenFilter(filters.FilterSet):  # type: ignore[misc]
    q = filters.CharFilter("name", "icontains", label="Name")
    owner = filters.CharFilter("owner__username", label="Owner")

    class Meta:
        model = Token
        fields = ["q", "owner", "role"]
