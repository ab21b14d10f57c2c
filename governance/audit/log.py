"""Making a change and its audit row in one transaction."""

import json
from collections.abc import Mapping
from typing import Any

from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models
from django.utils import timezone

from governance.audit.models import AuditEvent
from governance.errors import Invalid
from governance.events import Event
from governance.installation import Installation
from governance.write_lock import exclusive

Actor = AbstractBaseUser | str
SYSTEM = "(modgate)"  # no user name can hold a bracket, so nobody can pass for these
CLI = "(command line)"

_SECRET_FIELDS = ("password", "secret", "credential")


@exclusive()
def record(
    actor: Actor,
    action: Event,
    target: models.Model | None = None,
    *,
    before: Mapping[str, Any] | None = None,
    after: Mapping[str, Any] | None = None,
) -> AuditEvent:
    token = getattr(actor, "token", None)
    event = AuditEvent(
        at=timezone.now(),
        actor=str(actor)[:300],
        token=f"{token.name} (#{token.pk})" if token else "",
        action=action,
        before_json=_as_json(before or {}),
        after_json=_as_json(after or {}),
        previous=Installation.load().audit_head,
    )
    if target is not None:
        event.target_type = str(target._meta.model_name)
        event.target_id, event.target = str(target.pk), str(target)[:300]
    event.hash = event.compute_hash()
    event.save()
    Installation.objects.update(audit_head=event.hash)
    return event


@exclusive()
def save_changes(actor: Actor, action: Event, instance: models.Model, changes: Mapping[str, Any]) -> bool:
    """Set, validate and save fields, and record those that changed. Returns whether any did."""
    is_new = instance._state.adding
    before = {}
    if not is_new:
        instance.refresh_from_db()  # a form may have changed the instance, or another request its row
        before = {name: getattr(instance, name) for name in changes if getattr(instance, name) != changes[name]}
        if not before:
            return False
    for name, value in changes.items():
        setattr(instance, name, value)
    try:
        instance.full_clean()
    except ValidationError as error:
        by_field = {"" if name == NON_FIELD_ERRORS else name: texts for name, texts in error.message_dict.items()}
        raise Invalid(by_field) from error
    instance.save(update_fields=None if is_new else list(before))
    record(actor, action, instance, before=before, after={name: getattr(instance, name) for name in before or changes})
    return True


def _as_json(values: Mapping[str, Any]) -> str:
    shown = {
        name: "(hidden)" if isinstance(value, str) and value and any(s in name for s in _SECRET_FIELDS) else value
        for name, value in values.items()
    }
    return json.dumps(shown, sort_keys=True, default=str)
