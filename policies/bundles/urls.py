from django.urls import re_path

from marketplace.serving.urls import ENDPOINT
from policies.bundles.guard_repository import serve_guard
from policies.policy.admission import GUARD_MARKETPLACE

urlpatterns = [re_path(rf"^{GUARD_MARKETPLACE}\.git/{ENDPOINT}$", serve_guard, name="git-guard")]
