"""How bundles hear of decisions. Both are sent inside the deciding transaction."""

from django.dispatch import Signal

# What a marketplace has approved or lists has changed. Sent with `marketplace`, and `automatic` when only
# auto-approvals changed it.
catalog_changed = Signal()
# A release or a plugin was revoked, or a plugin was reinstated. Every bundle lists these, whatever its marketplaces.
revocations_changed = Signal()
