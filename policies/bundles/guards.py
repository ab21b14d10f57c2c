"""The guards that this server has had. Each revision names one, so a new guard rolls out as a revision does."""

import json
from dataclasses import fields
from hashlib import sha256
from importlib.metadata import version

from django.db.models import Q, QuerySet

from governance.write_lock import exclusive
from policies.bundles import parts
from policies.bundles.compile import guard_part
from policies.models import Guard, HostGroup, PolicyRevision
from policies.policy.admission import AdmitList, AdmittedPlugin, AdmittedRelease, guard_options
from policies.policy.document import MODES


def interface() -> str:
    """A hash of the fields and modes that a guard must understand. One with another hash is never sent again."""
    words = [[field.name for field in fields(kind)] for kind in (AdmitList, AdmittedPlugin, AdmittedRelease)]
    return sha256(json.dumps([words, list(MODES), list(guard_options(AdmitList(), epoch=0))]).encode()).hexdigest()


def installed() -> Guard:
    """The guard that comes with this Modgate. It is stored when first seen."""
    piece = guard_part()
    if guard := Guard.objects.filter(pk=piece.hash, interface=interface()).first():
        return guard
    with exclusive():
        parts.store([piece])
        described = {"interface": interface(), "version": version("modgate")}
        guard, _ = Guard.objects.update_or_create(pk=piece.hash, defaults=described)
        # Revisions from 0.1.0 name no guard, and its guard does not report that it ran.
        PolicyRevision.objects.filter(Q(guard=None) | ~Q(guard__interface=guard.interface)).update(guard=guard)
    return guard


def usable() -> set[str]:
    """The hashes of the guards that understand this server."""
    return set(Guard.objects.filter(interface=interface()).values_list("pk", flat=True))


def groups_with_an_earlier_one() -> QuerySet[HostGroup]:
    """The groups whose stable revision names another guard than the installed one."""
    return HostGroup.objects.exclude(revision__guard=guard_part().hash)
