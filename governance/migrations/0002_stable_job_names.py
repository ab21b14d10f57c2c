"""Jobs were stored under their function's import path. Give the waiting ones the names that they have now."""

from django.db import migrations

NAMES = {
    "governance.mail._send": "mail.send",
    "governance.tasks.forget_old_records": "records.expire",
    "governance.webhooks.delivery.deliver": "webhook.deliver",
    "marketplace.review.intake.queue_known_plugins": "marketplace.fill_queue",
    "marketplace.review.tasks.approve_waiting_updates": "review.approve_waiting",
    "marketplace.review.tasks.follow_up_expired_waivers": "waiver.expire",
    "marketplace.sources.runs.perform_run": "scan.run",
    "marketplace.sources.tasks.start_nightly_scan": "scan.start_nightly",
    "marketplace.sources.tasks.rescan_after_upgrade": "scan.start_after_upgrade",
    "marketplace.sources.tasks.close_abandoned_runs": "scan.close_abandoned",
    "marketplace.sources.tasks.forget_old_runs": "scan.expire",
    "policies.fleet.tasks.expire_records": "host_records.expire",
    "policies.publishing.tasks.publish_outdated": "bundle.publish_outdated",
    "policies.publishing.tasks.reissue_after_restore": "bundle.reissue_after_restore",
}


def rename(apps, schema_editor):
    for path, name in NAMES.items():
        apps.get_model("governance", "Job").objects.filter(name=path).update(name=name)


class Migration(migrations.Migration):
    dependencies = [("governance", "0001_initial")]
    operations = [migrations.RunPython(rename)]
