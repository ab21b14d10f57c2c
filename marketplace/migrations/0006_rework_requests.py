import json

from django.db import migrations
from django.db.models import F


def mark_withdrawals(apps, schema_editor):
    events = apps.get_model("governance", "AuditEvent").objects.filter(target_type="release")
    decisions = events.filter(action__in=["release.reject", "release.withdraw"]).order_by("id")
    for review in apps.get_model("marketplace", "Review").objects.filter(state="rejected", served__isnull=False):
        here = f'"marketplace": "{review.marketplace.name}"'
        last = decisions.filter(target_id=str(review.release_id), after_json__contains=here).last()
        if last and last.action == "release.withdraw":
            review.withdrawn = True
            review.save(update_fields=["withdrawn"])


def rework_requests(apps, schema_editor):
    requests = apps.get_model("marketplace", "PluginRequest").objects
    rejections = apps.get_model("governance", "AuditEvent").objects.filter(action="release.reject")
    for request in requests.filter(state="declined"):
        # A rejection wrote its audit event, and then the answer, in one transaction.
        before = rejections.filter(actor=request.answered_by, at__lte=request.answered_at).order_by("id").last()
        from_rejection = before and json.loads(before.after_json).get("reason") == request.answer
        request.declined_by_reviewer = not (
            from_rejection or request.answer.endswith((" was rejected.", " has been revoked."))
        )
        request.save()
    for request in requests.exclude(plugin=None):
        request.plugins.add(request.plugin_id)
    if requests.update(target=F("key")):
        apps.get_model("governance", "Job").objects.create(name="request.rework", bulk=True)


class Migration(migrations.Migration):
    dependencies = [("marketplace", "0005_requests_follow_plugins"), ("governance", "0004_sessions_and_submissions")]

    operations = [
        migrations.RunPython(mark_withdrawals, migrations.RunPython.noop),
        migrations.RunPython(rework_requests, migrations.RunPython.noop),
    ]
