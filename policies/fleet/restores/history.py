"""Which bundles this database has forgotten, and where each restore cut its history."""

from datetime import UTC, datetime

from django.db.models import Max
from django.utils import timezone

from governance.write_lock import exclusive
from policies.models import Bundle, HostGroup, IssuedSerials, Restore


def last_serial(below: int | None = None) -> int:
    """The highest serial that this database issued, or the highest below a forgotten one."""
    issued = IssuedSerials.objects.all() if below is None else IssuedSerials.objects.filter(last__lt=below)
    return int(issued.aggregate(serial=Max("last"))["serial"] or 0)


def is_forgotten(serial: int) -> bool:
    """Whether this database has no record of issuing the serial. That shows a restore, however it was made."""
    first = IssuedSerials.objects.filter(last__gte=serial).order_by("last").values_list("first", flat=True).first()
    return first is None or first > serial


def predates_a_restore(serial: int) -> bool:
    """Whether a host with this serial must show its bundle before it takes another."""
    return bool(serial) and (is_forgotten(serial) or restore_after(serial) is not None)


def restore_after(serial: int) -> Restore | None:
    """The first restore from a backup that was made after this serial was issued."""
    return Restore.objects.filter(last_serial__gte=serial).order_by("last_serial").first()


def issued_at(serial: int) -> datetime:
    """Serials are the time in microseconds, unless the server's clock has been set back."""
    return min(datetime.fromtimestamp(min(serial, 2**56) / 1_000_000, UTC), timezone.now())


def restore_at(serial: int) -> Restore:
    """The restore whose backup ended with this serial. One that was not known yet is noted now."""
    return Restore.objects.filter(last_serial=serial).first() or _note(serial)


@exclusive()
def _note(serial: int) -> Restore:
    restore, is_new = Restore.objects.get_or_create(last_serial=serial)
    if is_new:
        # If the restored bundles are already pruned, one that is kept for an earlier restore must not stand in.
        kept = set(Bundle.objects.filter(restores__isnull=False).values_list("pk", flat=True))
        for group in HostGroup.objects.only("pk"):
            newest = list(group.bundles.filter(serial__lte=serial).values_list("pk", "serial")[:2])
            # A stable bundle and its candidate have consecutive serials.
            live = {pk for pk, number in newest if number >= newest[0][1] - 1}
            restore.bundles.add(*(() if live & kept else live))
    return restore
