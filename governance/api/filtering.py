from typing import Any

from django_filters.rest_framework import DjangoFilterBackend

from governance.web.filtering import loosen


class Filters(DjangoFilterBackend):  # type: ignore[misc]
    """Names match in any letter case, but whole: a script must not act on a plugin with a similar name."""

    def get_filterset(self, *args: Any, **kwargs: Any) -> Any:
        if filterset := super().get_filterset(*args, **kwargs):
            loosen(filterset, "iexact")
        return filterset
