"""Hosts and environment variables that are named in configuration, commands and scripts."""

import re

from scanner.module.addresses import host_of
from scanner.report import ANYTHING, Kind
from scanner.survey import Place, Survey

URL = r"""(?i)(?:https?|wss?|ftp|ssh|git)://((?:\$\{[^{}\s]{0,100}\}|[^\s/?#\\'"`<>(),;|]){1,400})"""
CLIENT_VARIABLES = ("CLAUDE_PLUGIN_", "CLAUDE_PROJECT_DIR", "CLAUDE_SKILL_DIR")


def hosts_in(text: str) -> list[str]:
    """The host of each URL in `text`, or ANYTHING where it is filled in at run time."""
    if ":" not in text:
        return []
    # Text that starts with a URL is parsed whole: in `https://a.com;@b.com` the host is b.com, and `;` is in the login.
    whole = host_of(text) if " " not in text.strip() else None
    others = (match[0] for match in re.finditer(URL, text.lstrip()[bool(whole) * len("wss:/") :]))
    hosts = [whole, *(host_of(url) or host_of(f"https://{url.partition('://')[2]}") for url in others)]
    return [host if set(host).isdisjoint("${*%") else ANYTHING for host in hosts if host]


def add_hosts_in(survey: Survey, text: str, place: Place, lead: str) -> bool:
    hosts = hosts_in(text)
    for host in hosts:
        shown = "a host that is chosen at run time" if host == ANYTHING else host
        survey.add(Kind.HOST, host, place, f"{lead} {shown}.", open_ended=host == ANYTHING)
    return bool(hosts)


def add_endpoint(survey: Survey, url: str, place: Place, lead: str) -> None:
    """Lists the host of a hook's or server's URL, with the defaults of its variables and options filled in."""

    def default(match: re.Match[str]) -> str:
        return match[2] or str(survey.options.get(match[1] or "") or match[0])[:1000]

    usual = re.sub(r"\$\{(?:user_config\.(\w{1,100})|\w{1,100}:-([^{}]{1,1000}))\}", default, url)
    add_hosts_in(survey, usual, place, lead)
    if not hosts_in(url) or url.startswith("$"):
        survey.add(Kind.HOST, ANYTHING, place, f"{lead} a host that is chosen at run time.", open_ended=True)


def add_variables_in(survey: Survey, text: str, place: Place, who: str) -> None:
    for name in re.findall(r"\$\{?([A-Z_][A-Z0-9_]+)", text) if "$" in text else ():
        if not name.startswith(CLIENT_VARIABLES):
            survey.add(Kind.ENV_READ, name, place, f"{who} is given the environment variable {name}.")
