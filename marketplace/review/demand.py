"""Matches developers' requests to plugins, however the name or address was typed."""

import re

from django.db.models import QuerySet

from marketplace.models import Marketplace, Plugin, PluginRequest, Requester

ADDRESS = re.compile(r"(?:(?:https?|ssh|git)://)?(?:[^@/\s]+@)?(?P<host>[\w.-]+\.[\w-]+)[:/](?P<path>[^\s?#]+)\S*")


def request_key(subject: str) -> str:
    """`https://GitHub.com/a/b/` and `git@github.com:a/b.git` are both `github.com/a/b`."""
    subject = subject.strip().lower()
    if address := ADDRESS.fullmatch(subject):
        return f"{address['host'].removeprefix('www.')}/{address['path'].strip('/').removesuffix('.git')}"
    return subject


def open_requests(plugin: Plugin) -> QuerySet[PluginRequest]:
    """Those that ask for the plugin, by its name or by its repository."""
    keys = [request_key(plugin.name), request_key(plugin.source.url)]
    return PluginRequest.objects.filter(state=PluginRequest.State.OPEN, key__in=keys)


def demand_for(plugin: Plugin, marketplace: Marketplace) -> int:
    requesters = Requester.objects.filter(request__in=open_requests(plugin).filter(marketplace=marketplace))
    return requesters.values("user").distinct().count()


def plugins_for(key: str) -> list[Plugin]:
    _, is_address, path = key.partition("/")
    if not is_address:
        return list(Plugin.objects.filter(name__iexact=key))
    candidates = Plugin.objects.filter(source__url__icontains=path).select_related("source")
    return [plugin for plugin in candidates if request_key(plugin.source.url) == key]
