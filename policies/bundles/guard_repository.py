"""The guard as a git marketplace, which is how a host without the agent gets it."""

import json
from functools import cache

from django.http import HttpRequest, HttpResponseBase
from django.views.decorators.csrf import csrf_exempt

from marketplace.releases.git_objects import SingleCommit
from marketplace.serving import views
from marketplace.serving.repositories import Repository
from policies.policy.admission import GUARD_NAME, guard_marketplace_files
from scanner.packaging.entries import MANIFEST
from scanner.packaging.tree import File, digest


@cache
def guard_repository() -> Repository:
    files = {path: File(text.encode()) for path, text in guard_marketplace_files().items()}
    manifest = json.loads(files[f"{GUARD_NAME}/{MANIFEST}"].data)
    # The client delivers new code only under a new version.
    manifest["version"] += f"+{digest(files)[:12]}"
    objects = SingleCommit(files | {f"{GUARD_NAME}/{MANIFEST}": File(json.dumps(manifest, indent=2).encode())})
    return Repository(objects.commit, objects.pack)


@csrf_exempt
def serve_guard(request: HttpRequest, endpoint: str) -> HttpResponseBase:
    """Any token that git accepts may read it, since every host needs it whatever its marketplaces."""
    return views.serve(request, endpoint, lambda readable: guard_repository())
