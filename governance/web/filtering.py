"""Text filters that forgive letter case, and in the console a part of a name."""

from django.db.models import CharField, TextField
from django_filters import CharFilter, FilterSet
from django_filters.utils import get_model_field


def loosen(filterset: FilterSet, lookup: str) -> None:
    """Use `lookup` for each exact text filter whose value names nothing as it was typed.

    So `Eng` finds the groups `eng` and `eng-ci`, while a link with `eng` opens that group alone, even if it is empty.
    """
    filterset.loose_lookup = lookup  # for filters with a method of their own
    for name, text_filter in filterset.filters.items():
        if isinstance(text_filter, CharFilter) and text_filter.lookup_expr == "exact" and not text_filter.method:
            value = filterset.data.get(name, "").strip()
            field = get_model_field(filterset.queryset.model, text_filter.field_name)
            is_text = isinstance(field, CharField | TextField)
            if value and is_text and not field.model._default_manager.filter(**{field.name: value}).exists():
                text_filter.lookup_expr = lookup
