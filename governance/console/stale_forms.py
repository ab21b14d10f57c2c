"""Keeping a form that was opened earlier from undoing what someone else has saved since.

A form carries the values that it was opened with, in the hidden field `seen`.
"""

import json
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.text import get_text_list

from governance.errors import Refused

NOT_SHOWN = (forms.HiddenInput, forms.PasswordInput)


def seen_in(form: forms.BaseForm) -> str:
    """Return the stored values that the form shows, as JSON. It is empty for a form that shows none."""
    stored = {
        name: field.prepare_value(form.get_initial_for_field(field, name))
        for name, field in form.fields.items()
        if name in form.initial and not field.disabled and not isinstance(field.widget, NOT_SHOWN)
    }
    return json.dumps(stored, default=str) if stored else ""


def resolve_conflict(form: forms.BaseForm, seen: str) -> str:
    """Return a message if saving the posted form would overwrite a change made since `seen`, and otherwise "".

    The form is then left unbound, with the person's own edits over the present values, so that it is safe to save.
    For example, Ann changes an email while Bob demotes its owner: Ann's form keeps her email, and takes Bob's role.
    """
    then, now = _parsed(seen), _parsed(seen_in(form) or "{}")
    overwritten = [name for name in now if name in then and then[name] != now[name] and _differs(form, name, now[name])]
    if not overwritten:
        return ""
    edited = [name for name in form.fields if name not in then or _differs(form, name, then[name])]
    form.initial = {**form.initial, **{name: form[name].data for name in edited if not form.fields[name].disabled}}
    form.is_bound = False
    changes = get_text_list([f"{form[name].label} to “{_shown(form, name, now[name])}”" for name in overwritten], "and")
    return (
        f"Not saved, because of a conflict: since you opened this page, someone else has changed {changes}. "
        "The form now has your edits on top of theirs. Check it, and save again."
    )


def _parsed(seen: str) -> dict[str, Any]:
    try:
        return dict(json.loads(seen))
    except (ValueError, TypeError, RecursionError):
        raise Refused("This form is damaged. Reload the page and try again.") from None


def _differs(form: forms.BaseForm, name: str, value: Any) -> bool:
    """Return whether the posted field differs from `value`, which `seen_in` wrote."""
    field, posted = form.fields[name], form[name].data
    if isinstance(posted, str) and isinstance(value, str):  # browsers post every line ending as CRLF
        posted, value = posted.replace("\r\n", "\n"), value.replace("\r\n", "\n")
    try:
        return field.has_changed(field.to_python(value), posted)
    except ValidationError:
        return True


def _shown(form: forms.BaseForm, name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    labels = {str(key): str(label) for key, label in getattr(form.fields[name].widget, "choices", ())}
    values = value if isinstance(value, list) else ["" if value is None else value]
    return ", ".join(labels.get(str(each), str(each)) for each in values)
