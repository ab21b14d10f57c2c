"""What a request asks for, however it was typed, and which plugins that covers. An address is never fetched."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from django.db.models import Q

from governance.errors import Refused
from marketplace.models import Plugin, Source
from marketplace.releases.names import VALID_NAME

MAX_SUBJECT = 500
ADDRESS = re.compile(
    r"(?:(?:https?|ssh|git)://)?(?:[^@/\s]+@)?(?:www\.)?(?P<host>[\w.-]+\.[\w-]+|localhost)(?::\d+(?=/))?[:/](?P<path>[^\s?#]+)\S*"
)
# What a browser shows for a folder or a file on GitHub, GitLab and Gitea.
FOLDER_PAGE = re.compile(r"([^/]+/(?!-/).+?|[^/]+)/(?:-/)?(?:tree|blob|src/(?:branch|tag|commit))/[^/]+/?(.*)")
BITBUCKET_PAGE = re.compile(r"([^/]+/[^/]+)/src/[^/]+/?(.*)")
LOGIN = re.compile(r"https?://[^/]*@|(\w+://)?[^/@]*:[^/]*@", re.IGNORECASE)
VERSION = re.compile(r"v?(\d+(?:\.\d[\w.-]*)?)(?:\+[\w.-]+)?")
RANGE = re.compile(r"[\s^~<>=*]|v?\d+(\.\d+)?\.[xX*]")


class Subject(NamedTuple):
    """In lower case. `Notes@1.1.0` is ("notes", "1.1.0", ""), and a folder's page is ("github.com/a/b", "", "x/y")."""

    target: str  # a plugin's name, or a repository
    version: str = ""
    folder: str = ""

    @property
    def is_address(self) -> bool:
        return "/" in self.target

    @property
    def key(self) -> str:
        return self.target + f"@{self.version}" * bool(self.version) + f"//{self.folder}" * bool(self.folder)


def parse(text: str) -> Subject:
    text = text.strip().lower()
    if address := ADDRESS.fullmatch(text):
        path, folder = address["path"].strip("/"), ""
        if page := (BITBUCKET_PAGE if address["host"] == "bitbucket.org" else FOLDER_PAGE).fullmatch(path):
            path, folder = page[1], unquote(page[2]).lower()
        return Subject(f"{address['host']}/{path.removesuffix('.git')}", folder=folder)
    name, *qualifiers = text.split("@")  # a version, or the marketplace of an id that someone tried to install
    versions = filter(None, map(VERSION.fullmatch, qualifiers))
    return Subject(name, next((version[1] for version in versions), ""))


def checked_subject(text: str) -> str:
    """Return the subject as it is stored and shown: without a query string, or a marketplace after the name."""
    text = text.strip()
    if len(text.lower()) > MAX_SUBJECT or not unquote(text).isprintable():
        raise Refused(f"Give a plugin's name or address of at most {MAX_SUBJECT} printable characters.")
    if ADDRESS.fullmatch(text.lower()):
        if LOGIN.match(text):
            raise Refused("Leave the user name and password out of the address.")
        return re.split(r"[?#]", text)[0]
    name, *qualifiers = text.split("@")
    if not VALID_NAME.fullmatch(name):
        raise Refused("Give a plugin's name, or the address of its repository, such as https://github.com/owner/name.")
    if any(RANGE.match(qualifier) for qualifier in qualifiers):
        raise Refused(f"Give one exact version, such as {name}@1.1.0, or the name alone.")
    return Subject(name, parse(text).version).key


def targets_of(plugin: Plugin) -> list[str]:
    """Return the targets that can cover it: its name, its repository, and the marketplace that lists that."""
    sources = filter(None, [plugin.source, plugin.source.parent])
    return [plugin.name.lower(), *(repository for source in sources if (repository := _repository(source)))]


def covers(subject: Subject, plugin: Plugin) -> bool:
    if not subject.folder:
        return subject.target in targets_of(plugin)
    if subject.target != _repository(plugin.source):
        return False
    if plugin.folder is None:  # until its source is next read
        return _overlap(subject.folder, plugin.source.subpath or plugin.name)
    return _overlap(subject.folder, plugin.folder)


def plugins_for(subject: Subject) -> list[Plugin]:
    if not subject.is_address:
        return list(Plugin.objects.filter(name__iexact=subject.target))
    path = subject.target.partition("/")[2]
    near = Plugin.objects.filter(Q(source__url__icontains=path) | Q(source__parent__url__icontains=path), gone=False)
    return [plugin for plugin in near.select_related("source__parent") if covers(subject, plugin)]


def sources_for(subjects: list[Subject]) -> dict[Subject, Source]:
    """Return, for each address that has one, a source that would find its plugins."""
    addresses = [subject for subject in subjects if subject.is_address]
    near = Q(pk=None)
    for subject in addresses:
        near |= Q(url__icontains=subject.target.partition("/")[2])
    return {
        subject: source
        for source in Source.objects.active().filter(near).defer("entry")
        for subject in addresses
        if _repository(source) == subject.target and _overlap(subject.folder, source.subpath)
    }


def _repository(source: Source) -> str:
    return parse(source.url).target if ADDRESS.fullmatch(source.url.lower()) else ""


def _overlap(asked: str, folder: str) -> bool:
    """Return whether one path holds the other.

    `asked` may begin with the end of a branch's name: `tree/fix/typo/mods/a` gives `typo/mods/a`, which is `mods/a`.
    """
    folder = folder.lower()
    return not asked or not folder or f"/{folder}/" in f"/{asked}/" or folder.startswith(f"{asked}/")
