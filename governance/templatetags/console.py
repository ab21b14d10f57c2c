"""The console's shared widgets."""

from typing import Any

from django import forms, template
from django.template.context import RequestContext

from governance.console.labels import badge, when
from governance.console.navigation import Link, menu_for

register = template.Library()
register.simple_tag(badge)
register.simple_tag(when)


@register.inclusion_tag("console/post_button.html", takes_context=True)
def post_button(context: RequestContext, url: str, label: str, style: str = "", confirm: str = "") -> dict[str, Any]:
    return {"url": url, "label": label, "style": style, "confirm": confirm, "csrf_token": context.get("csrf_token")}


@register.inclusion_tag("console/fields.html")
def render_form(form: forms.BaseForm) -> dict[str, Any]:
    """Render a form's errors and fields, without the surrounding element or a button."""
    return {"form": form}


@register.inclusion_tag("console/field.html")
def render_field(field: forms.BoundField) -> dict[str, Any]:
    widget = field.field.widget
    if isinstance(widget, forms.CheckboxInput | forms.RadioSelect):
        css = "form-check-input" if isinstance(widget, forms.CheckboxInput) else "choices"
    else:
        css = "form-select" if isinstance(widget, forms.Select) else "form-control"
    attrs: dict[str, str | bool] = {"class": f"{css} {widget.attrs.get('class', '')}".strip()}
    if widget.attrs.get("rows") == "10":  # Django's default, which is tall for a sentence or a short list
        attrs["rows"] = "3"
    return {"field": field, "control": field.as_widget(attrs=attrs), "is_checkbox": css == "form-check-input"}


@register.simple_tag(takes_context=True)
def menu(context: RequestContext) -> dict[str, list[Link]]:
    return menu_for(context["user"], context.request.path)
