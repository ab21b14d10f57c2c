"""What the marketplaces offer at one moment, read once however many policies are compiled against it."""

import json
from collections import defaultdict
from functools import cached_property, lru_cache
from typing import Any
from uuid import UUID

from django.utils import timezone

from governance.site import site_url
from marketplace.catalog.entries import ApprovedRelease, catalog_of
from marketplace.models import Listing, Marketplace, Revocation, RevokedRelease, ServedCopy, State
from policies.policy.admission import AdmittedPlugin, AdmittedRelease
from scanner.packaging.served_digest import served_digest
from scanner.report import ANYTHING


class Offer:
    """One marketplace's approved plugins."""

    def __init__(self, marketplace: Marketplace) -> None:
        self.marketplace = marketplace
        self.catalog = catalog_of(marketplace)
        self.listed = self.catalog.listed

    def id_of(self, name: str) -> str:
        return f"{name}@{self.marketplace.name}"

    @cached_property
    def admitted(self) -> dict[str, AdmittedPlugin]:
        """By id. Releases newer than a pinned one are left out, which makes the guard take hosts back to the pin."""
        pinned = Listing.objects.filter(marketplace=self.marketplace, pinned=True, release__isnull=False)
        pins = dict(pinned.values_list("plugin__name", "release_id"))
        releases = defaultdict(list)
        for release in self.catalog.releases:
            if release.release_id <= pins.get(release.plugin, release.release_id):
                releases[self.id_of(release.plugin)].append(_admitted(release))
        return {plugin_id: AdmittedPlugin(admitted) for plugin_id, admitted in releases.items()}

    def catalog_text(self, in_place: dict[str, str]) -> str:
        """marketplace.json, with the plugins in `in_place` pointing at a folder instead of their repository."""
        if not in_place:
            return self._plain_text
        entries = [
            entry | {"source": in_place[entry["name"]]} if entry["name"] in in_place else entry
            for entry in self._document["plugins"]
        ]
        return json.dumps(self._document | {"plugins": entries})

    @cached_property
    def _document(self) -> dict[str, Any]:
        return self.catalog.document

    @cached_property
    def _plain_text(self) -> str:
        return json.dumps(self._document)


@lru_cache(maxsize=4)
def _remembered_offer(marketplace: Marketplace, revision: UUID, site: str) -> Offer:
    return Offer(marketplace)


class Snapshot:
    """`reuse` takes unchanged offers from an earlier snapshot. Not for publishing, which can run in mid-change."""

    def __init__(self, *, reuse: bool = False) -> None:
        self._reuse = reuse
        self.now = timezone.now()
        self.site_url = site_url()
        self._marketplaces = {marketplace.name: marketplace for marketplace in Marketplace.objects.all()}
        self._offers: dict[str, Offer] = {}

    def offer(self, name: str) -> Offer | None:
        if name in self._marketplaces and name not in self._offers:
            marketplace = self._marketplaces[name]
            make = _remembered_offer if self._reuse else _remembered_offer.__wrapped__
            self._offers[name] = make(marketplace, marketplace.revision, self.site_url)
        return self._offers.get(name)

    @cached_property
    def revoked(self) -> dict[str, str]:
        """Plugin names by release digest."""
        return dict(RevokedRelease.objects.values_list("release__digest", "release__plugin__name"))

    @cached_property
    def revoked_plugins(self) -> set[str]:
        return set(Revocation.objects.of_whole_plugins().values_list("plugin__name", flat=True))

    @cached_property
    def revoked_copies(self) -> list[AdmittedRelease]:
        """Revoked releases as they were served."""
        copies = ServedCopy.objects.filter(review__state=State.REVOKED).values_list("digest", "skipped_paths")
        return [AdmittedRelease(digest, skipped) for digest, skipped in sorted(dict(copies).items())]

    @cached_property
    def revoked_originals(self) -> list[AdmittedRelease]:
        """Revoked releases as their source has them, which is how an exemption or exception would let them in."""
        trees = RevokedRelease.objects.values_list("release__files", flat=True).iterator()
        return list({release.digest: release for release in map(_original, trees)}.values())


def _original(files: dict[str, Any]) -> AdmittedRelease:
    # Installing its npm dependencies must not make it a different copy.
    gains_modules = "package.json" in files and not any(path.startswith("node_modules/") for path in files)
    digest = served_digest({path: file["sha256"] for path, file in files.items()})
    return AdmittedRelease(digest, ["node_modules"] if gains_modules else [])


def _admitted(release: ApprovedRelease) -> AdmittedRelease:
    # A target that the code computes ("*") is what holding is for, so only the named ones count as approved.
    programs, hosts = ([name for name in names if name != ANYTHING] for names in (release.programs, release.hosts))
    return AdmittedRelease(release.served_digest, release.skipped_paths, programs, hosts)
