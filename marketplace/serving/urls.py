from django.urls import re_path

from marketplace.models import MARKETPLACE_NAME, PLUGIN_IN_URL
from marketplace.serving.views import smart_http

MARKETPLACE = rf"(?P<marketplace>{MARKETPLACE_NAME})"
RELEASE = rf"(?P<plugin>{PLUGIN_IN_URL})/(?P<digest>[0-9a-f]{{64}})"
ENDPOINT = r"(?P<endpoint>info/refs|git-upload-pack|git-receive-pack)"

urlpatterns = [
    re_path(rf"^{MARKETPLACE}\.git/{ENDPOINT}$", smart_http, name="git-catalog"),
    re_path(rf"^{MARKETPLACE}/{RELEASE}\.git/{ENDPOINT}$", smart_http, name="git-release"),
]
